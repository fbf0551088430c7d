use super::Masker;

const CARD: &str = "****-****-****-****";
const PHONE: &str = "***-***-****";
const IBAN: &str = "********************";
const EMAIL: &str = "***@***.***";

fn mask(text: &str) -> String {
    Masker::new(None)
        .unwrap()
        .mask(text, usize::MAX)
        .0
        .into_owned()
}

#[test]
fn each_kind_is_hidden_whole_however_it_is_written() {
    let cards = "4111111111111111|4111 1111 1111 1111|5500-0000-0000-0004|378282246310005|3782 822463 10005|\
        3782 8224 6310 005|30569309025904|2223003122003222|9792030000000000|6205 5000 0000 0000 004|\
        4111\u{a0}1111\u{a0}1111\u{a0}1111|4111–1111–1111–1111|41111111 11111111|\
        4111  1111  1111  1111|4111 - 1111 - 1111 - 1111|8600000000000007";
    let phones = "555-010-4477|5550104477|555.010.4477|555.010-4477|18005550199|02121112233|(555) 010-4477|+1 (555) 010-4477|0532 111 22 33|05321112233|\
        0532 111 2233|0 532 111 22 33|0 (532) 111 22 33|(0212) 555 12 34|532 111 22 33|+90 532 111 22 33|\
        +905321112233|0090 532 111 22 33|06 12 34 56 78|06.12.34.56.78|020 7946 0958|030/12345678|\
        +44 (0)20 7946 0958|0532\u{202f}111\u{202f}22\u{202f}33|\
        905321112233|90 532 111 22 33|0532.111.22.33|0532 - 111 22 33|(0532)  111 22 33";
    let ibans = "TR330006100519786457841326|TR33 0006 1005 1978 6457 8413 26|TR 33 0006 1005 1978 6457 8413 26|\
        tr33 0006 1005 1978 6457 8413 26|NO9386011117947|GB29 NWBK 6016 1331 9268 19|DE89 37040044 0532013000|\
        FR14 2004 1010 0505 0001 3M02 606|NL91-ABNA-0417-1643-00|MT84 MALT 0110 0001 2345 MTLC AST0 01S";
    let emails = "ann@example.test|ayş@example.test|şule.öztürk@örnek.test|ays\u{327}e@example.test|\
        o'brien+plant@mail.example.test|почта@пример.испытание|用户@例子.测试|a@example.xn--p1ai|555-010-4477@example.test";
    for (values, replacement) in [
        (cards, CARD),
        (phones, PHONE),
        (ibans, IBAN),
        (emails, EMAIL),
        ("078-05-1120|078 05 1120", "***-**-****"),
        ("10000000146|100 000 001 46", "***********"),
    ] {
        for value in values.split('|') {
            for frame in [
                "{}",
                "ask '{}', please.",
                "7,{};8",
                "ğ: {} için",
                "2031-05-06 07:08 {}.",
            ] {
                assert_eq!(
                    mask(&frame.replace("{}", value)),
                    frame.replace("{}", replacement),
                    "{value}"
                );
            }
        }
    }
}

#[test]
fn a_match_ends_where_the_value_does() {
    assert_eq!(
        mask("0532 111 22 33/0533 222 33 44"),
        format!("{PHONE}/{PHONE}")
    );
    assert_eq!(
        mask("020 7946 0958-020 7946 0959"),
        format!("{PHONE}-{PHONE}")
    );
    assert_eq!(
        mask("06 12 34 56 78 / 06 12 34 56 79"),
        format!("{PHONE} / {PHONE}")
    );
    assert_eq!(
        mask("06 12 34 56 78 - 12 rue de la Paix"),
        format!("{PHONE} - 12 rue de la Paix")
    );
    assert_eq!(
        mask("06.12.34.56.78 - 01.23.45.67.89"),
        format!("{PHONE} - {PHONE}")
    );
    assert_eq!(
        mask("+90 532 111 22 33 - 532 222 33 44"),
        format!("{PHONE} - {PHONE}")
    );
    assert_eq!(
        mask("+15550104477\r\n4111 1111 1111 1111"),
        format!("{PHONE}\r\n{CARD}")
    );
    assert_eq!(
        mask("故障请联系ann@example.test处理"),
        format!("故障请联系{EMAIL}处理")
    );
}

#[test]
fn what_only_looks_personal_survives() {
    for text in [
        "4111111111111112",
        "12345678901",
        "TR340006100519786457841326",
        "2031-05-06 07:08:09.123456-0500",
        "07:08:09.123456 2031-05-06",
        "06.05.2031 07:08",
        "06-05-2031 07:08:09",
        "2031-05-06 1234 5678",
        "3.1415926535",
        "0.4111111111111111",
        "+101.32500012",
        "101.3250001",
        "192.168.100.200",
        "192.168.10.11",
        "01 03 00 00 00 02",
        "01 03 04 00 00 00 02 65",
        "05-03-24 1230",
        "00000012345",
        "0600 - 1400 - 2200",
        "500 - 1000000",
        "01.001.00012",
        "run 12345678-1234-4123-8123-123456789012 done",
        "PT1001 TT20451A",
        "4006381333931",
        "3 pieces @ 2.50, 4@1.25",
        r#"{"at": 1930000000, "bar": 101.3250001, "n": 4111111111111111e2}"#,
    ] {
        assert_eq!(mask(text), text);
    }
}

/// One in ten would pass the Luhn check by chance.
#[test]
fn no_timestamp_is_taken_for_a_card() {
    let masker = Masker::new(None).unwrap();
    for first in [
        1_772_431_200_000_u64,
        1_772_431_200_000_000,
        1_772_431_200_000_000_000,
        20_260_302_060_000,
    ] {
        for stamp in (first..first + 50).map(|stamp| stamp.to_string()) {
            assert_eq!((masker.mask_number(&stamp), mask(&stamp)), (None, stamp));
        }
    }
}

#[test]
fn check_digits_spare_nearly_all_other_numbers() {
    let masker = Masker::new(None).unwrap();
    let sums = (23_456_780_000_u64..23_456_790_000)
        .filter(|sum| masker.mask_number(&sum.to_string()).is_some());
    assert_eq!(sums.count(), 100);
    let notes = (0..2000).map(|order| format!("WO24{order:06} bearing was changed"));
    assert_eq!(notes.filter(|note| mask(note) != *note).count(), 0);
}
