"""`art-cl gate`: the verdict on two models that were trained anywhere."""
