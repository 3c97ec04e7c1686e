use crate::{Folder, TEXTS, WIDTH, assert_close, recorded, tiny};

#[test]
fn embeddings_match_transformers_however_the_work_is_shared() {
    for options in ["", "--batch 1 --threads 3", "--batch 4 --threads 1", "--batch 99999999999"] {
        assert_close(&Folder::new().embed(options), &recorded("gelu"));
    }
}

#[test]
fn texts_are_cut_to_max_tokens_whatever_the_tokenizer_file_says() {
    assert_close(&Folder::new().embed("--max-tokens 9"), &recorded("gelu, 9 tokens"));
    assert_close(&Folder::new().embed("--max-tokens 2"), &recorded("gelu, 2 tokens"));
}

#[test]
fn each_activation_matches_transformers() {
    let file = aten_interop::open(tiny("expected.safetensors")).unwrap();
    for name in file.tensors().iter().map(|it| it.name()).filter(|name| !name.contains(',')) {
        assert_close(&Folder::new().with_config("hidden_act", name).embed(""), &recorded(name));
    }
}

#[test]
fn rows_stay_in_order_over_many_batches() {
    let folder = Folder::new().with_file("texts.txt", TEXTS.repeat(9));
    assert_close(&folder.embed("--batch 5 --threads 4"), &recorded("gelu").repeat(9));
}

#[test]
fn progress_and_warnings_go_to_standard_error() {
    let [out, log] = Folder::new().run("--model . --batch 4 --threads 1 texts.txt");
    assert_eq!(out, "");
    for part in [
        "takes only 80 tokens",
        "4/11 texts",
        "embedded 11 texts",
        "file has 1",
        "nothing was saved",
    ] {
        assert!(log.contains(part), "{log}");
    }
}

#[test]
fn without_a_file_each_sentence_is_printed_with_the_closest() {
    let folder = Folder::new();
    let [out, _] = folder.run("--model . --out out.safetensors");
    let (lines, saved): (Vec<_>, _) = (out.lines().collect(), folder.saved());
    let rows: Vec<_> = saved.chunks(WIDTH).collect();
    assert_eq!((lines.len(), rows.len()), (12, 6));
    for (index, row) in rows.iter().enumerate() {
        let cosine = |other: usize| row.iter().zip(rows[other]).map(|(a, b)| a * b).sum::<f32>();
        let others = (0..rows.len()).filter(|&other| other != index);
        let closest = others.max_by(|&a, &b| cosine(a).total_cmp(&cosine(b))).unwrap();
        let wanted = format!("    closest ({:.2}): {}", cosine(closest), lines[2 * closest]);
        assert_eq!(lines[2 * index + 1], wanted);
    }
}
