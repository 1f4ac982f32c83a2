"""`art-cl certify`: the seal, the prototypes' certificate with a budget, and the linear certificate."""
