"""Makes a proof of one iteration stand for 2^20, for the prover and the verifier alike.

Real ripening takes minutes for each key. Lowering the levels would not do: instep knows the real ones, and
rightly offers a peer nothing from a key that falls short of them.
"""

from types import SimpleNamespace

import chiavdf
from unseenet.core import ripening

SHIFT = 20


def prove(challenge, start, bits, iterations, run_file):
    return chiavdf.prove(challenge, start, bits, iterations >> SHIFT, run_file)


def verify(discriminant, start, end, proof, iterations):
    return chiavdf.verify_wesolowski(discriminant, start, end, proof, iterations >> SHIFT)


def install():
    create_discriminant = chiavdf.create_discriminant
    vdf = SimpleNamespace(prove=prove, verify_wesolowski=verify, create_discriminant=create_discriminant)
    ripening._vdf = lambda: vdf
    ripening.MEMORY_PER_ITERATION = 0
