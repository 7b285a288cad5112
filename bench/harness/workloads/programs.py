"""Whole programs, each of which is `examples/NAME/program.rs`."""

import numpy as np

from ..workload import Arrays, Output, Workload, f32, i32, uniform

SUN = np.array([-0.6, 0.64, -0.48])


def ray_tracer_inputs(
    rng: np.random.Generator, height: int, width: int, rows: int, columns: int
) -> Arrays:
    """A large sphere as the ground, and a loose grid of small ones on it."""
    count = rows * columns
    row, column = np.divmod(np.arange(count), columns)
    radius = rng.uniform(0.3, 0.9, count)
    x = 2.4 * (column - columns // 2) + rng.uniform(-0.3, 0.3, count)
    z = 2.4 * row + rng.uniform(7.7, 8.3, count)
    y = radius - 3 - (x**2 + (z - 12) ** 2) / 400
    colour, shine = rng.uniform(0.1, 1, (3, count)) ** 2, rng.uniform(0.3, 0.95, count) ** 3
    ground = [0, -203, 12, 200, 0.6, 0.58, 0.52, 0.15]
    spheres = np.vstack([ground, np.stack([x, y, z, radius, *colour, shine], axis=1)])
    sizes = {"height": i32(height), "width": i32(width), "depth": i32(6)}
    return {"spheres": spheres.astype(np.float32), **sizes}


def nearest_spheres(
    spheres: np.ndarray, origins: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which sphere each ray enters first, and how far ahead: at infinity if there is none."""
    nearest, distance = np.zeros(len(origins), int), np.full(len(origins), np.inf)
    behind, squares = np.vecdot(origins, directions), np.vecdot(origins, origins)
    for number, sphere in enumerate(spheres):
        centre, radius = sphere[:3], sphere[3]
        along = directions @ centre - behind
        square = along**2 - squares + origins @ (2 * centre) + (radius**2 - centre @ centre)
        rays = np.flatnonzero(square > 0)
        entry = along[rays] - np.sqrt(square[rays])
        wins = (entry > 0) & (entry < distance[rays])
        nearest[rays[wins]], distance[rays[wins]] = number, entry[wins]
    return nearest, distance


def unit(vectors: np.ndarray) -> np.ndarray:
    scaled: np.ndarray = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return scaled


def ray_tracer(
    spheres: np.ndarray, height: np.ndarray, width: np.ndarray, depth: np.ndarray
) -> Arrays:
    pixels = np.arange(int(height * width))
    row, column = np.divmod(pixels, width)
    x, y = (2 * column + 1 - width) / width, (height - 2 * row - 1) / width - 0.3
    directions = unit(np.stack([x, y, np.full_like(x, 1.8)], axis=1))
    origins, light = np.zeros((2, *directions.shape))
    shares = np.ones((pixels.size, 1))
    for _ in range(int(depth)):
        nearest, distance = nearest_spheres(spheres, origins, directions)
        hits = np.isfinite(distance)
        elevation = np.clip(2 * directions[~hits, 1:2] + 0.4, 0, 1)
        light[pixels[~hits]] += shares[~hits] * (0.95 - elevation * [0.75, 0.5, 0.05])
        pixels, shares, directions = pixels[hits], shares[hits], directions[hits]
        origins, met = origins[hits] + directions * distance[hits, None], spheres[nearest[hits]]
        normals, colour, shine = unit(origins - met[:, :3]), met[:, 4:7], met[:, 7:]
        is_sunny = np.isinf(nearest_spheres(spheres, origins, np.tile(SUN, (len(met), 1)))[1])
        lit = 0.25 + 0.75 * is_sunny * np.maximum(normals @ SUN, 0)
        light[pixels] += shares * colour * lit[:, None] * (1 - shine)
        directions = directions - 2 * normals * np.vecdot(directions, normals)[:, None]
        shares = shares * shine
        alive = shares[:, 0] > 0.02
        pixels, shares, origins, directions = (
            array[alive] for array in (pixels, shares, origins, directions)
        )
    return {"image": np.round(255 * np.sqrt(light)).reshape(int(height), int(width), 3)}


STEPS = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)])
WEIGHTS = np.array([1, 4, 1, 4, 16, 4, 1, 4, 1]) / 36


def wind_tunnel_inputs(rng: np.random.Generator, height: int, width: int, steps: int) -> Arrays:
    y, x = np.ogrid[:height, :width]
    solid = np.zeros((height, width), np.uint8)
    for down, right in rng.random((12, 2)):
        solid |= np.hypot(y - down * height, x - right * width) < height / 16
    wind, viscosity = f32(rng.uniform(0.08, 0.1)), f32(rng.uniform(0.02, 0.03))
    return {"solid": solid, "wind": wind, "viscosity": viscosity, "steps": i32(steps)}


def equilibrium(density: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    along = np.tensordot(STEPS, velocity, 1)
    at_rest = 1 - 1.5 * (velocity**2).sum(axis=0)
    cells: np.ndarray = WEIGHTS[:, None, None] * density * (at_rest + along * (3 + 4.5 * along))
    return cells


def velocity_of(cells: np.ndarray) -> np.ndarray:
    velocity: np.ndarray = np.tensordot(STEPS.T, cells, 1) / cells.sum(axis=0)
    return velocity


def wind_tunnel(
    solid: np.ndarray, wind: np.ndarray, viscosity: np.ndarray, steps: np.ndarray
) -> Arrays:
    height, width = solid.shape
    undisturbed = equilibrium(np.ones((1, 1)), np.array([0, wind]).reshape(2, 1, 1))
    padded = np.tile(undisturbed, (1, height + 2, width + 2))
    cells, is_solid = padded[:, 1:-1, 1:-1], solid != 0
    for _ in range(int(steps)):
        arrived = np.stack(
            [padded[k, 1 - y :, 1 - x :][:height, :width] for k, (y, x) in enumerate(STEPS)]
        )
        settled = equilibrium(arrived.sum(axis=0), velocity_of(arrived))
        cells[:] = arrived + (settled - arrived) / (3 * viscosity + 0.5)
        cells[:, is_solid] = arrived[::-1, is_solid]
    return dict(zip(("down", "right"), velocity_of(cells), strict=True))


def pagerank_inputs(rng: np.random.Generator, pages: int, rounds: int) -> Arrays:
    """The links to a page and from a page both follow Pareto laws, with a mean of about 16."""
    lengths = np.minimum(8.5 * rng.pareto(1.5, pages), pages // 16).astype(np.int64)
    targets = np.repeat(np.arange(pages), lengths)
    chances = rng.pareto(2.0, pages)
    sources = rng.choice(pages, targets.size, p=chances / chances.sum())
    return {
        "starts": np.cumulative_sum(lengths, include_initial=True).astype(np.uint32),
        "sources": (np.sort(targets * pages + sources) % pages).astype(np.uint32),
        "rounds": i32(rounds),
    }


def pagerank(starts: np.ndarray, sources: np.ndarray, rounds: np.ndarray) -> Arrays:
    pages = starts.size - 1
    targets = np.repeat(np.arange(pages), np.diff(starts))
    links, ranks = np.bincount(sources, minlength=pages), np.full(pages, 1 / pages)
    for _ in range(int(rounds)):
        received = np.bincount(targets, (ranks / np.maximum(links, 1))[sources], pages)
        ranks = 0.85 * received + (0.15 + 0.85 * ranks[links == 0].sum()) / pages
    return {"ranks": ranks}


def asian_option_inputs(rng: np.random.Generator, paths: int, months: int) -> Arrays:
    return {
        "spot": f32(100),
        "strike": f32(rng.uniform(95, 105)),
        "rate": f32(rng.uniform(0.02, 0.06)),
        "volatility": f32(rng.uniform(0.15, 0.3)),
        "months": i32(months),
        "paths": i32(paths),
        "seed": np.array(rng.integers(2**32), np.uint32),
    }


def philox(counters: np.ndarray, seed: int) -> np.ndarray:
    """The four words of Philox4x32-10 for each counter, where counters and seed fit one word."""
    words: np.ndarray = np.pad(counters[None].astype(np.uint64), ((0, 3), (0, 0)))
    a, b, c, d = words
    for turn in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        low, high = (seed + turn * 0x9E3779B9) % 2**32, turn * 0xBB67AE85 % 2**32
        a, b, c, d = (q >> 32) ^ b ^ low, q & 0xFFFFFFFF, (p >> 32) ^ d ^ high, p & 0xFFFFFFFF
    return np.stack([a, b, c, d])


def asian_option(
    paths: np.ndarray, months: np.ndarray, seed: np.ndarray, **terms: np.ndarray
) -> Arrays:
    drift, spread = (
        (terms["rate"] - terms["volatility"] ** 2 / 2) / 48,
        terms["volatility"] / 48**0.5,
    )
    prices, totals = np.full(int(paths), terms["spot"]), np.zeros(int(paths))
    for month in range(int(months)):
        uniforms = (philox(np.arange(int(paths)) * months + month, int(seed)) >> 8) / 2**24
        for first, second in uniforms.reshape(2, 2, -1):
            radius, angle = np.sqrt(-2 * np.log(1 - first)), 2 * np.pi * (second - 0.5)
            for normal in (radius * np.cos(angle), radius * np.sin(angle)):
                prices *= np.exp(drift + spread * normal)
                totals += prices
    discount = np.exp(-terms["rate"] * months / 12)
    payoffs = discount * np.maximum(totals / (4 * months) - terms["strike"], 0)
    return {"price": payoffs.mean(), "error": payoffs.std(ddof=1) / np.sqrt(paths)}


def attention_inputs(rng: np.random.Generator, count: int, heads: int, width: int) -> Arrays:
    """The scores have a standard deviation of about 2, so that attention is far from even."""
    features, names = heads * width, ("to_query", "to_key", "to_value", "to_output")
    limit = (6 / features) ** 0.5
    weights = {name: uniform(rng, -limit, limit, features, features) for name in names}
    tokens = rng.standard_normal((count, features), np.float32)
    return {"tokens": tokens, **weights, "heads": i32(heads)}


def attention(tokens: np.ndarray, heads: np.ndarray, **weights: np.ndarray) -> Arrays:
    queries, keys, values = (
        (tokens @ weights[name]).reshape(len(tokens), int(heads), -1).swapaxes(0, 1)
        for name in ("to_query", "to_key", "to_value")
    )
    scores = queries @ keys.mT / np.sqrt(keys.shape[2])
    shares = np.exp(scores - scores.max(axis=2, keepdims=True))
    mixed = shares / shares.sum(axis=2, keepdims=True) @ values
    return {"result": mixed.swapaxes(0, 1).reshape(tokens.shape) @ weights["to_output"]}


def alignment_inputs(rng: np.random.Generator, count: int, letters: int, length: int) -> Arrays:
    """Each read is a piece of the gene, in which letters are lost, repeated and drawn again."""
    alphabet = np.frombuffer(b"ACGT", np.uint8)
    gene = rng.choice(alphabet, length)
    strides = rng.choice(4, (count, letters), p=[0.02, 0.95, 0.02, 0.01])
    reads = gene[(rng.integers(0, length, (count, 1)) + strides.cumsum(axis=1)) % length]
    is_damaged = rng.random(reads.shape) < rng.random((count, 1))
    return {"reads": np.where(is_damaged, rng.choice(alphabet, reads.shape), reads), "gene": gene}


def alignment(reads: np.ndarray, gene: np.ndarray) -> Arrays:
    """Fills the tables of all reads at once, one antidiagonal after another."""
    count, letters = reads.shape
    columns, best = np.ascontiguousarray(reads.T), np.zeros(count, np.int16)
    older, old, gap_above, gap_left = np.zeros((4, letters + 1, count), np.int16)
    for diagonal in range(letters + gene.size - 1):
        first, end = max(diagonal - gene.size + 1, 0), min(diagonal + 1, letters)
        above, here = slice(first, end), slice(first + 1, end + 1)
        is_equal = columns[above] == gene[diagonal - np.arange(first, end), None]
        gap_above[here] = np.maximum(old[above] - 5, gap_above[above] - 2)
        gap_left[here] = np.maximum(old[here] - 5, gap_left[here] - 2)
        paired = np.maximum(older[above] + is_equal * np.int16(5) - 3, 0)
        older[here] = np.maximum(paired, np.maximum(gap_above[here], gap_left[here]))
        best = np.maximum(best, older[here].max(axis=0))
        older, old = old, older
    return {"scores": best}


ESTIMATE = Output(np.float32, rtol=1e-4)
VELOCITY = Output(np.float32, atol=1e-5)

WORKLOADS = (
    Workload(
        "ray_tracer",
        {"full": (720, 1280, 7, 9), "small": (67, 101, 3, 4)},
        ray_tracer_inputs,
        ray_tracer,
        # Rounding decides on which side of an outline or of a shadow's edge a few rays pass.
        {"image": Output(np.uint8, atol=1, outliers=0.001)},
    ),
    Workload(
        "wind_tunnel",
        {"full": (512, 1024, 40), "small": (67, 101, 13)},
        wind_tunnel_inputs,
        wind_tunnel,
        {"down": VELOCITY, "right": VELOCITY},
        lambda v: 100 * v["solid"].size * int(v["steps"]),
    ),
    Workload(
        "pagerank",
        {"full": (2**18, 20), "small": (5003, 7)},
        pagerank_inputs,
        pagerank,
        {"ranks": Output(np.float32, rtol=1e-4)},
    ),
    Workload(
        "asian_option",
        {"full": (2**19, 12), "small": (1009, 7)},
        asian_option_inputs,
        asian_option,
        # A twentieth of the standard error, so other random numbers would not pass.
        {"price": ESTIMATE, "error": ESTIMATE},
    ),
    Workload(
        "attention",
        {"full": (1024, 8, 64), "small": (67, 3, 13)},
        attention_inputs,
        attention,
        {"result": Output(np.float32, rtol=1e-4, atol=1e-4)},
        lambda v: 4 * v["tokens"].size * (2 * len(v["to_key"]) + len(v["tokens"])),
    ),
    Workload(
        "alignment",
        {"full": (4096, 150, 1000), "small": (131, 37, 203)},
        alignment_inputs,
        alignment,
        {"scores": Output(np.int16)},
    ),
)
