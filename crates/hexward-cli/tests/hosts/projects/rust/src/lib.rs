pub fn text_of(number: i32) -> String {
    itoa::Buffer::new().format(number).to_owned()
}

#[test]
fn a_sign_is_kept() {
    assert_eq!(text_of(-1), "-1");
}
