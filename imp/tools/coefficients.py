"""Derives the constants of the maths functions. It needs mpmath and NumPy. From the repository's root:

    python3 imp/tools/coefficients.py > imp/src/math/coefficients.rs && cargo fmt
"""

from itertools import groupby

import numpy as np
from mpmath import mp, mpf

mp.prec = 200
SINGLE, DOUBLE = 24, 53


def rounded(value, bits):
    with mp.workprec(bits):
        return +mpf(value)


def grid(low, high, count=400):
    """Chebyshev points, which leave out the ends, where some quotients below are 0 / 0."""
    return [(low + high) / 2 - (high - low) / 2 * mp.cospi((i + mpf(0.5)) / count) for i in range(count)]


def remez(xs, wanted, weights, terms):
    """The polynomial with the least greatest weighted error at the points `xs`."""
    nodes = [(2 * i + 1) * len(xs) // (2 * terms + 3) for i in range(terms + 1)]
    for _ in range(100):
        rows = [[xs[i] ** j for j in range(terms)] + [(-1) ** k / weights[i]] for k, i in enumerate(nodes)]
        *fit, level = mp.lu_solve(rows, [wanted[i] for i in nodes])
        errors = [(mp.polyval(fit[::-1], x) - y) * w for x, y, w in zip(xs, wanted, weights)]
        worst = max(map(abs, errors))
        if worst < 1.001 * abs(level):
            return fit, worst
        runs = groupby(range(len(xs)), lambda i: errors[i] > 0)
        nodes = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
        while len(nodes) > terms + 1:
            nodes.pop(0 if abs(errors[nodes[0]]) < abs(errors[nodes[-1]]) else -1)
    raise ArithmeticError("the exchange did not converge")


def table(name, doc, single, double):
    print(f"\n/// {doc}\npub(super) const {name}: Table = Table {{")
    print(f"single: &[{', '.join(repr(float(c)) for c in single)}],")
    print(f"double: &[{', '.join(repr(float(c)) for c in double)}],\n}};")


def polynomial(name, doc, terms, low, high, function, weight):
    """`weight(x, y)` turns an error in `y = function(x)` into a relative error of the final result."""
    xs = grid(mpf(low), mpf(high))
    wanted = [function(x) for x in xs]
    weights = [abs(weight(x, y)) for x, y in zip(xs, wanted)]
    lists, errors = [], []
    for count, bits in zip(terms, (SINGLE, DOUBLE)):
        fit, worst = remez(xs, wanted, weights, count) if count else ([], None)
        lists.append([rounded(c, bits) for c in fit])
        errors += [f"{float(worst):.1e}"] if count else []
    table(name, f"{doc}\n/// Error: {' and '.join(errors)}.", *lists)


def series(name, doc, terms, low, high, function):
    """Fits `P` in `function(x) = 1 + x P(x)`."""
    polynomial(name, doc, terms, low, high, lambda x: (function(x) - 1) / x, lambda x, y: x / (1 + x * y))


def odd(name, formula, terms, high, function):
    doc = f"`{formula} = x + x^3 P(x^2)` for `|x| <= {float(high):.4}`."
    series(name, doc, terms, 0, high**2, lambda z: function(mp.sqrt(z)) / mp.sqrt(z))


def split(name, doc, value, single, double):
    """Writes `value` as a sum of parts with these numbers of significant bits."""

    def parts(widths):
        found = []
        for bits in widths:
            found.append(rounded(value - sum(found), bits))
        return found

    table(name, doc, parts(single), parts(double))


def erf_ratio(above, below, high):
    """Fits `erf x = N / (N + D)`, where `N = x + x^2 P(x)`, by Lawson's reweighted least squares.
    It rounds one coefficient at a time, and fits the rest again."""
    x = np.array(grid(mpf(0), mpf(high), 2000) + [high], float)
    erf, erfc = (np.array([f(v) for v in x], float) for f in (mp.erf, mp.erfc))
    # The result at `high` serves all larger operands, so it must round to 1.
    erf[-1], erfc[-1] = 1, 0
    weights = np.where(x == high, 100, 1)
    p, d = x[:, None] ** np.arange(2, above + 2), x[:, None] ** np.arange(below)
    basis = np.hstack([-p * erfc[:, None], d * erf[:, None]])
    fit, free = np.zeros(above + below), np.ones(above + below, bool)
    emphasis, total = np.ones_like(x), np.exp(x)
    for fixed in np.argsort([*range(2, above + 2), *range(below)], kind="stable"):
        for _ in range(300):
            scale = np.sqrt(emphasis) * weights / (erf * total)
            rest = x * erfc - basis[:, ~free] @ fit[~free]
            fit[free] = np.linalg.lstsq(basis[:, free] * scale[:, None], rest * scale, rcond=None)[0]
            total = x + np.hstack([p, d]) @ fit
            errors = weights * abs((x + p @ fit[:above]) / total / erf - 1)
            emphasis = emphasis * errors / (emphasis @ errors) + 1e-12
        fit[fixed], free[fixed] = np.float32(fit[fixed]), False
    doc = f"`erf x = N / (N + D(x))`, where `N = x + x^2 P(x)`, for `0 <= x <= {high}`."
    table("ERF_RATIO_P", f"{doc}\n/// Error: {errors.max():.1e}.", fit[:above], [])
    table("ERF_RATIO_D", "The `D` of [`ERF_RATIO_P`].", fit[above:], [])


def two_over_pi(name, bits, count):
    with mp.workprec(bits * count + 64):
        words = [int(mp.ldexp(2 / mp.pi, bits * i)) % 2**bits for i in range(count)]
    print(f"\n/// `2 / pi` in words of {bits} bits, from the integer part down.")
    print(f"pub(super) const {name}: &[u64] = &[{', '.join(f'{w:#0{bits // 4 + 2}x}' for w in words)}];")


def main():
    print("//! Generated by `imp/tools/coefficients.py`. Polynomials start at the constant term. The errors")
    print("//! are those of the fits, relative to the function's result, for `f32` and then `f64`.")
    print('#![expect(clippy::approx_constant, reason = "fits and leading parts lie near the constants")]')
    print("\nuse super::value::Table;")

    # The reductions round their quotients, so each interval has some slack.
    half = mp.ln2 / 2 * 1.0001
    series("EXP", "`exp x = 1 + x P(x)` for `|x| <= ln(2) / 2`.", (5, 11), -half, half, mp.exp)
    series("EXP_FAST", "A looser [`EXP`].", (4, 4), -half, half, mp.exp)
    series("EXP2", "`2^x = 1 + x P(x)` for `|x| <= 1 / 2`.", (5, 11), -0.5, 0.5, lambda x: 2**x)
    series("POW_EXP2", "A tighter [`EXP2`].", (6, 11), -0.501, 0.501, lambda x: 2**x)
    doc = "`exp x - 1 = x + x^2 P(x)` for `|x| <= ln(2) / 2`."
    series("EXP_M1", doc, (5, 10), -half, half, lambda x: mp.expm1(x) / x)
    odd("SINH", "sinh x", (2, 5), half, mp.sinh)
    doc = "`cosh x = 1 + x^2 P(x^2)` for `|x| <= ln(2) / 2`."
    series("COSH", doc, (3, 5), 0, half**2, lambda z: mp.cosh(mp.sqrt(z)))
    odd("TANH", "tanh x", (2, 6), half / 2, mp.tanh)
    split("LN_2", "`ln 2`. The first part times any exponent is exact.", mp.ln2, (16, 24), (42, 53))

    low, high = mp.sqrt(0.5) - 1, mp.sqrt(2) - 1
    doc = "`ln(1 + x) = x + x^2 P(x)` for `1 + x` within a factor `sqrt 2` of 1."
    series("LN", doc, (8, 0), low, high, lambda x: mp.log1p(x) / x)
    series("LN_FAST", "A looser [`LN`].", (6, 6), low, high, lambda x: mp.log1p(x) / x)
    top = (high / (2 + high)) ** 2
    atanh = lambda z: mp.atanh(mp.sqrt(z)) / mp.sqrt(z)
    doc = "`2 atanh x = 2 x + x^3 P(x^2)` for `|x| <= 3 - sqrt 8`."
    polynomial("ATANH", doc, (0, 7), 0, top, lambda z: 2 * (atanh(z) - 1) / z, lambda z, _: z / 2)
    doc = "`3 atanh x = 3 x + x^3 + x^5 P(x^2)` for `|x| <= 3 - sqrt 8`."
    polynomial("POW_ATANH", doc, (3, 7), 0, top, lambda z: (3 * atanh(z) - 3 - z) / z**2, lambda z, _: z * z / 3)
    split("POW_SCALE", "`2 / (3 ln 2)`.", 2 / (3 * mp.ln2), (24, 24), (53, 53))
    split("LOG10_2", "`log10 2`. The first part times any exponent is exact.", mp.log10(2), (12, 24), (42, 53))
    doc = "`cbrt(1 + x)` on the interval of [`LN`]."
    polynomial("CBRT", doc, (3, 7), low, high, lambda x: mp.cbrt(1 + x), lambda _, y: 1 / y)

    # With this slack, the series also rounds to 1 at pi / 2, so that `cos 0` is exact.
    odd("SIN", "sin x", (4, 8), mp.pi / 2 * 1.01, mp.sin)
    odd("TAN", "tan x", (6, 14), mp.pi / 4 * 1.001, mp.tan)
    odd("ASIN", "asin x", (5, 12), mpf(0.5), mp.asin)
    odd("ATAN", "atan x", (8, 19), mpf(1), mp.atan)
    split("HALF_PI", "`pi / 2`.", mp.pi / 2, [24] * 3, [53] * 3)
    doc = "`pi / 2`, in parts that fill at most half of a significand, but for the last."
    split("HALF_PI_SHORT", doc, mp.pi / 2, (12, 6, 12, 12, 24), (27, 23, 27, 27, 53))
    two_over_pi("TWO_OVER_PI_32", 32, 8)
    two_over_pi("TWO_OVER_PI_64", 64, 20)

    erf_ratio(8, 6, 4.0)
    doc = "`erf x = x + x P(x^2)` for `|x| <= 1`."
    polynomial("ERF_NEAR", doc, (0, 12), 0, 1, lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda _, y: 1 / (1 + y))
    doc = "`erf(1 + x) = 1 - 2^P(x)` for `0 <= x <= 5`."
    polynomial("ERF_FAR", doc, (0, 17), 0, 5, lambda x: mp.log(mp.erfc(1 + x), 2), lambda _, y: mp.ln2 / (2**-y - 1))


if __name__ == "__main__":
    main()
