//! How the time of a nest depends on the shape of its matrix.

use anyhow::Result;
use kenaz::passes::fusion::Version;
use kenaz::prelude::*;
use kenaz_bench::programs::rows;
use ndarray::ArrayView2;

use crate::median_ms;

const ELEMENTS: usize = 1 << 24;
/// Powers of two, which fill vectors and collide in the cache, and widths that do neither.
const WIDTHS: &[usize] = &[
    1,
    2,
    3,
    4,
    5,
    8,
    10,
    17,
    32,
    50,
    64,
    67,
    100,
    256,
    1000,
    4096,
    20_001,
    1 << 16,
    1 << 18,
    1 << 20,
    ELEMENTS / 3,
    ELEMENTS,
];
const ROUNDS: usize = 9;
/// A lane for each of longer rows takes much memory, and never wins.
const WIDEST_FOR_LANES: usize = 4096;

/// A compiled operation on a matrix. It gives the number of elements that it wrote.
type Run = Box<dyn Fn(ArrayView2<f32>) -> Result<usize>>;
type Compile = fn(&Target) -> Result<Run>;

macro_rules! operations {
    ($($name:ident),+) => {
        [$((stringify!($name), |target| {
            let compiled = compile_for(target, rows::$name)?;
            Ok(Box::new(move |matrix| Ok(compiled.call(matrix)?.shape().iter().product())))
        })),+]
    };
}

const OPERATIONS: [(&str, Compile); 4] = operations!(row_sums, column_sums, row_scans, softmax);

/// Each operation with its default thresholds. Beside each time is its time for each byte that it must
/// read and write, as a multiple of the best at any shape.
pub(crate) fn sweep() -> Result<()> {
    let mut columns = Vec::new();
    for (name, compile) in OPERATIONS {
        let timings = time(&compile(&Target::cpu())?, WIDTHS)?;
        let best = timings.iter().map(Timing::per_element).fold(f64::INFINITY, f64::min);
        let worst = timings.iter().map(Timing::per_element).fold(0.0, f64::max);
        println!(
            "  {name}: the worst shape takes {:.2} times as long for each byte as the best",
            worst / best
        );
        let cell = |timing: &Timing| format!("{:.2} ms {:4.2}", timing.ms, timing.per_element() / best);
        columns.push((name, timings.iter().map(cell).collect()));
    }
    print_table(&columns);
    Ok(())
}

/// Each version of each operation at every shape, in milliseconds. Where the best one changes is where
/// a threshold belongs.
pub(crate) fn versions() -> Result<()> {
    for (name, compile) in OPERATIONS {
        let mut columns = Vec::new();
        for version in [Version::Thread, Version::Group, Version::Flat] {
            let forced = Target::cpu().passes(|options| options.fusion.version = Some(version));
            let is_worthwhile = |width: &usize| version != Version::Thread || *width <= WIDEST_FOR_LANES;
            let timings = time(&compile(&forced)?, &WIDTHS[..WIDTHS.partition_point(is_worthwhile)])?;
            columns
                .push((version.name(), timings.iter().map(|timing| format!("{:.2}", timing.ms)).collect()));
        }
        println!("  {name}");
        print_table(&columns);
    }
    Ok(())
}

struct Timing {
    ms: f64,
    /// The elements read and written.
    moved: usize,
}

impl Timing {
    fn per_element(&self) -> f64 {
        self.ms / self.moved as f64
    }
}

/// The median at each width. Every round visits all of them, so that the machine's drift falls on each alike.
fn time(run: &Run, widths: &[usize]) -> Result<Vec<Timing>> {
    let elements: Vec<f32> = (0..=u8::MAX).map(|k| f32::from(k.wrapping_mul(37)) / 32.0).collect();
    let elements = elements.repeat(ELEMENTS / elements.len());
    let mut samples: Vec<Vec<Timing>> = widths.iter().map(|_| Vec::new()).collect();
    for _ in 0..ROUNDS {
        for (&width, samples) in widths.iter().zip(&mut samples) {
            let matrix = ArrayView2::from_shape((ELEMENTS / width, width), &elements)?;
            let mut written = 0;
            let ms = median_ms(1, || run(matrix).map(|count| written = count))?;
            samples.push(Timing { ms, moved: matrix.len() + written });
        }
    }
    let median = |mut samples: Vec<Timing>| {
        samples.sort_by(|a, b| a.ms.total_cmp(&b.ms));
        samples.swap_remove(ROUNDS / 2)
    };
    Ok(samples.into_iter().map(median).collect())
}

/// A row for each width, and a column for each heading with its cells.
fn print_table(columns: &[(&str, Vec<String>)]) {
    let line = |shape: &str, cells: Vec<&str>| {
        println!("  {shape:>21}{}", cells.iter().map(|cell| format!("{cell:>16}")).collect::<String>());
    };
    line("rows x width", columns.iter().map(|&(heading, _)| heading).collect());
    for (row, width) in WIDTHS.iter().enumerate() {
        let cells = columns.iter().map(|(_, cells)| cells.get(row).map_or("-", String::as_str));
        line(&format!("{} x {width}", ELEMENTS / width), cells.collect());
    }
}
