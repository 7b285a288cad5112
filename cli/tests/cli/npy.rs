//! Arguments and results as files that NumPy wrote. `tests/data/make.py` makes them.

use serde_json::json;

use crate::support::Folder;

const GRID: &str = "kenaz run -t interp grid.kir";

#[test]
fn every_version_byte_order_and_layout_reads_alike() {
    let folder = Folder::new();
    let elements: Vec<_> = (0..24).map(|position| f64::from(position) / 2.0).collect();
    let expected = json!({ "results": [{ "type": "f32", "shape": [2, 3, 4], "elements": elements }] });
    for kind in ["v1", "v2", "v3", "big_endian", "fortran", "fortran_big_endian"] {
        assert_eq!(folder.json(&format!("{GRID} grid_{kind}.npy --json")), expected, "{kind}");
    }
    assert_eq!(folder.json(&format!("{GRID} - --json < grid_fortran.npy")), expected);
    assert_eq!(folder.ok(&format!("{GRID} grid_empty.npy")), "empty[2][0][4]\n");
    assert_eq!(folder.ok("kenaz run -t interp scale.kir rows.npy half_big_endian.npy"), "[3.0, 7.5]\n10.5\n");
}

#[test]
fn every_element_type_is_read_and_written() {
    let folder = Folder::new();
    macro_rules! cases {
        ($($ty:ident)*) => { [("bool", "[true, false]".into()), $((stringify!($ty), format!("{:?}", [1 as $ty, $ty::MAX]))),*] };
    }
    for (ty, expected) in cases!(i8 i16 i32 i64 u8 u16 u32 u64 f32 f64) {
        folder.write("same.kir", format!("kenaz 1 source fn main(%xs: [?]{ty}) {{ yield %xs }}"));
        let run = "kenaz run -t interp same.kir";
        assert_eq!(folder.ok(&format!("{run} type_{ty}.npy -o - | {run} -")), expected + "\n");
    }
}

/// The words of a file's header, without the punctuation in which writers differ, and its data.
pub(crate) fn contents(file: &[u8]) -> (&[u8], Vec<u8>, &[u8]) {
    let (header, data) = file[10..].split_at(u16::from_le_bytes([file[8], file[9]]).into());
    (&file[..10], header.iter().copied().filter(|byte| !b" ,".contains(byte)).collect(), data)
}

#[test]
fn results_are_saved_as_numpy_saves_them() {
    let folder = Folder::new();
    for (given, expected) in
        [("grid_fortran_big_endian.npy", "grid_v1.npy"), ("grid_empty.npy", "grid_empty.npy")]
    {
        folder.ok(&format!("{GRID} {given} -o out.npy"));
        assert_eq!(contents(&folder.read("out.npy")), contents(&folder.read(expected)));
    }
}

#[test]
fn a_file_that_does_not_fit_is_named_with_what_it_holds_and_what_was_wanted() {
    let folder = Folder::new();
    let whole = folder.read("grid_v1.npy");
    folder.write("short.npy", &whole[..whole.len() - 5]);
    folder.write("headless.npy", &whole[..40]);
    folder.write("nothing.npy", "");
    folder.write("twice.npy", whole.repeat(2));
    folder.write("text.npy", "1, 2, 3, 4, 5");
    folder.write("v9.npy", [&whole[..6], &[9], &whole[7..]].concat());
    let deep = format!("{{'descr': {}{}}}\n", "[".repeat(30), "]".repeat(30));
    folder.write("deep.npy", [&whole[..8], &[deep.len() as u8, 0], deep.as_bytes()].concat());
    for (file, holds) in [
        ("deep.npy", "has a header too intricate for an array of numbers, so it may hold records"),
        ("grid_f64.npy", "holds [2][3][4]f64"),
        ("rows.npy", "holds [2][3]f32"),
        ("half.npy", "holds f32"),
        ("grid_f16.npy", "holds [2][3][4]'<f2', a NumPy type that kenaz does not have"),
        (
            "grid_records.npy",
            r"holds [1][1][1][('\xe9\u6f22', '<f4')], a NumPy type that kenaz does not have",
        ),
        ("short.npy", "is truncated: it holds 91 bytes, where its [2][3][4]f32 takes 96"),
        ("headless.npy", "is truncated: it ends before its header does"),
        ("nothing.npy", "is truncated: it ends before its header does"),
        ("twice.npy", "has more than one array's data: it holds 320 bytes, where its [2][3][4]f32 takes 96"),
        ("text.npy", "is not a `.npy` file"),
        ("v9.npy", "has a header that cannot be read (unknown version number: 9.0)"),
        ("grid.npz", "is a zip archive such as `numpy.savez` writes, not one array from `numpy.save`"),
    ] {
        folder.fails(
            &format!("{GRID} {file} -o out.npy"),
            1,
            &format!("`{file}` {holds}; argument 1 must be [][][]f32\n"),
        );
    }
    folder.fails(&format!("{GRID} missing.npy"), 1, "cannot read `missing.npy`");
    folder.fails(&format!("{GRID} xs.txt"), 1, "cannot read `xs.txt`: No such file");
}
