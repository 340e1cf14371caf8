use proofmill_formats::Matrix;

#[test]
fn transposing_keeps_empty_rows_and_repeated_entries() {
    let mut matrix = Matrix::default();
    matrix.push_row([(2, 'a'), (0, 'b')]);
    matrix.push_row([]);
    matrix.push_row([(2, 'c'), (2, 'd'), (0, 'e')]);
    let expected = Matrix {
        row_starts: vec![0, 2, 2, 5, 5],
        columns: vec![0, 2, 0, 2, 2],
        values: vec!['b', 'e', 'a', 'c', 'd'],
    };
    assert_eq!(matrix.transpose(4), expected);
}

#[test]
#[should_panic(expected = "out of bounds")]
fn transposing_to_too_few_rows_loses_nothing_silently() {
    let mut matrix = Matrix::default();
    matrix.push_row([(2, 'a')]);
    matrix.transpose(2);
}
