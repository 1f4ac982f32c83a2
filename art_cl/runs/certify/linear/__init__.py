"""`art-cl certify --source`: the linear certificate in the source, target and mapped spaces."""
