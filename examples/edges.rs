//! Finds the edges in a PNG or JPEG by Canny's method, and draws them in black on white.
//!
//! ```sh
//! cargo run --release --example edges -- photo.jpg edges.png
//! ```

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use image::{ColorType, DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, RgbaImage};
use kenaz::prelude::*;
use ndarray::ArrayView3;

/// The slopes, in shares of white, above which a ridge is an edge, and may continue one.
const STRONG: f32 = 0.25;
const WEAK: f32 = 0.1;
/// How many pixels an edge may continue along a weak ridge.
const GROWTH: i64 = 16;

fn edges(pixels: Arr3<u8>) -> Arr2<u8> {
    let binomial =
        |at: &dyn Fn(i32) -> Val<f32>| (at(-2) + at(2) + 4.0 * (at(-1) + at(1)) + 6.0 * at(0)) / 16.0;
    let smooth = pixels
        .map(|row| row.map(brightness))
        .stencil_2d(Boundary::Mirror, |w| binomial(&|d| w.at([0, d])))
        .stencil_2d(Boundary::Mirror, |w| binomial(&|d| w.at([d, 0])));

    let gradient = smooth.stencil_2d(Boundary::Clamp, |w| {
        let sobel = |rise: &dyn Fn(i32) -> Val<f32>| rise(-1) + 2.0 * rise(0) + rise(1);
        let (dx, dy) = (sobel(&|d| w.at([d, 1]) - w.at([d, -1])), sobel(&|d| w.at([1, d]) - w.at([-1, d])));
        (dx, dy, (dx * dx + dy * dy).sqrt())
    });

    // 2 on a strong ridge of the slope, 1 on a weak one, and 0 elsewhere. Of the neighbours, only the
    // slope is used, so only that field is read.
    let ridges = gradient.stencil_2d(Boundary::Clamp, |w| {
        let (dx, dy, slope) = w.centre();
        let peaks = |y: i32, x: i32| slope.gt(w.at([y, x]).2) & slope.ge(w.at([-y, -x]).2);
        let diagonal = select((dx * dy).gt(0.0), peaks(1, 1), peaks(1, -1));
        let is_mostly = |along: Val<f32>, across: Val<f32>| along.abs().gt(2.414 * across.abs());
        let is_ridge =
            select(is_mostly(dx, dy), peaks(0, 1), select(is_mostly(dy, dx), peaks(1, 0), diagonal));
        select(is_ridge, slope.gt(STRONG).cast::<u8>() + slope.gt(WEAK).cast::<u8>(), 0)
    });

    let grown = for_loop(GROWTH, ridges, |_, ridges| {
        ridges.stencil_2d(Boundary::Constant(val(0)), |w| {
            let strongest = (0..9).fold(val(0), |most, k| most.max(w.at([k / 3 - 1, k % 3 - 1])));
            select(w.centre().eq(0), 0u8, strongest)
        })
    });
    grown.map_cells(|ridge| select(ridge.eq(2), 0u8, 255))
}

/// From 0 to 1. What is transparent counts as grey, so that both dark and light shapes have an outline.
fn brightness(rgba: Arr1<u8>) -> Val<f32> {
    let [red, green, blue, alpha] = [0, 1, 2, 3].map(|channel| rgba.at(channel).cast::<f32>() / 255.0);
    alpha * (0.299 * red + 0.587 * green + 0.114 * blue) + (1.0 - alpha) * 0.5
}

fn main() -> ExitCode {
    let paths: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [input, output] = &paths[..] else {
        eprintln!("usage: edges INPUT OUTPUT, where each is a PNG or JPEG file");
        return ExitCode::from(2);
    };
    if let Err(error) = run(input, output) {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    println!("wrote {}", output.display());
    ExitCode::SUCCESS
}

fn run(input: &Path, output: &Path) -> Result<()> {
    let Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) = ImageFormat::from_path(output) else {
        bail!("cannot write {}: its name must end in .png, .jpg or .jpeg", output.display());
    };
    let picture = read(input).with_context(|| format!("cannot read {} as a PNG or JPEG", input.display()))?;
    let (width, height) = picture.dimensions();
    let pixels = ArrayView3::from_shape((height as usize, width as usize, 4), &picture)?;
    let drawing = compile(edges)?.call(pixels)?;
    image::save_buffer_with_format(output, &drawing, width, height, ColorType::L8, format)
        .with_context(|| format!("cannot write {}", output.display()))
}

/// The picture the right way up, whatever its channels and their depth.
fn read(path: &Path) -> ImageResult<RgbaImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture.into_rgba8())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use image::Rgba;

    use super::*;

    /// The left half is black, and the right half is white or transparent black.
    fn halves(right: [u8; 4]) -> DynamicImage {
        RgbaImage::from_fn(40, 9, |x, _| Rgba(if x < 20 { [0, 0, 0, 255] } else { right })).into()
    }

    #[test]
    fn one_edge_is_found_in_every_kind_of_file() -> Result<()> {
        let (folder, opaque) = (tempfile::tempdir()?, halves([255; 4]));
        let files = [
            ("grey.png", opaque.to_luma8().into(), "out.png"),
            ("deep.png", opaque.to_rgb16().into(), "out.jpg"),
            ("alpha.png", halves([0; 4]), "out.png"),
            ("grey.jpg", opaque.to_luma8().into(), "out.png"),
            ("colour.jpeg", opaque.to_rgb8().into(), "out.png"),
        ];
        for (name, picture, output) in files {
            let (input, output) = (folder.path().join(name), folder.path().join(output));
            picture.save(&input)?;
            run(&input, &output)?;
            let drawing = image::open(output)?.into_luma8();
            let dark = drawing.enumerate_pixels().filter(|(.., pixel)| pixel.0[0] < 128);
            let columns: Vec<_> = dark.map(|(x, ..)| x).collect();
            assert!(columns == [19; 9] || columns == [20; 9], "{name}: {columns:?}");
        }
        Ok(())
    }

    #[test]
    fn bad_files_are_named() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = |name| folder.path().join(name);
        halves([255; 4]).save(path("good.png"))?;
        fs::write(path("text.png"), "not a picture")?;
        fs::write(path("cut.png"), &fs::read(path("good.png"))?[..50])?;
        for (input, output, verb, culprit) in [
            ("missing.png", "out.png", "read", "missing.png"),
            ("text.png", "out.png", "read", "text.png"),
            ("cut.png", "out.png", "read", "cut.png"),
            ("good.png", "out.txt", "write", "out.txt"),
            ("good.png", "missing/out.png", "write", "missing/out.png"),
        ] {
            let message = run(&path(input), &path(output)).unwrap_err().to_string();
            assert!(message.starts_with(&format!("cannot {verb} {}", path(culprit).display())), "{message}");
        }
        Ok(())
    }
}
