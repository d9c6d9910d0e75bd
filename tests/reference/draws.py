"""The draws in plain Python integers. Published intervals depend on every step of this."""

import hashlib

GOLDEN, WORD = 0x9E3779B97F4A7C15, 2**64


def mix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % WORD
    z = (z ^ z >> 27) * 0x94D049BB133111EB % WORD
    return z ^ z >> 31


def counts(seed, replicate, stratum_sizes):
    key = int.from_bytes(hashlib.sha256(str(seed).encode()).digest()[:8])
    state = mix((key + mix((replicate + 1) * GOLDEN % WORD)) % WORD)
    result = []
    for size in stratum_sizes:
        counts, left = [0] * size, size
        while left:
            at_once = 3 if left >= 3 and size < 1_300_000 else 1
            state = (state + GOLDEN) % WORD
            number, rest = divmod(mix(state) * size**at_once, WORD)
            if rest >= WORD % size**at_once:
                for _ in range(at_once):
                    number, group = divmod(number, size)
                    counts[group] += 1
                left -= at_once
        result += counts
    return result
