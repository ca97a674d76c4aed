//! The config's JSON Schema, judged by another implementation.

use crate::support::{python, trundle};

/// Prints `ok`, or the first complaint, for each config.
const VALIDATE: &str = r#"
import json, sys, tomllib, jsonschema
schema = json.loads(sys.argv[1])
jsonschema.Draft7Validator.check_schema(schema)
for text in sys.argv[2:]:
    errors = jsonschema.Draft7Validator(schema).iter_errors(tomllib.loads(text))
    print(next((repr(error.message) for error in errors), "ok"))
"#;

fn verdicts(configs: &[String]) -> Vec<String> {
    let schema = trundle().arg("schema").output().unwrap().stdout;
    let mut python = python();
    python.args(["-c", VALIDATE, str::from_utf8(&schema).unwrap()]);
    let output = python.args(configs).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let lines = String::from_utf8(output.stdout).unwrap();
    assert_eq!(lines.lines().count(), configs.len());
    lines.lines().map(Into::into).collect()
}

fn texts(folder: &str, ending: &str) -> Vec<String> {
    let files = std::fs::read_dir(format!("{}/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let paths = files.map(|file| file.unwrap().path());
    let fitting = paths.filter(|path| path.extension().is_some_and(|it| it == ending));
    fitting
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect()
}

#[test]
#[ignore = "needs Python's jsonschema package, in the interpreter that TRUNDLE_PYTHON names"]
fn the_schema_accepts_every_example_and_refuses_mistakes() {
    let mut examples = texts("config", "toml");
    for page in texts("docs", "md") {
        let blocks = page.split("```toml\n").skip(1);
        let blocks = blocks.map(|block| block.split_once("```").unwrap().0);
        // The others show a few keys of a table.
        let whole = blocks.filter(|block| block.starts_with('[') && !block.contains("[robot]"));
        examples.extend(whole.map(Into::into));
    }
    examples.push(
        include_str!("../../config/iptpi.toml").replace("= 0.069", "= { left = 1, right = 1 }"),
    );
    for (example, verdict) in examples.iter().zip(verdicts(&examples)) {
        assert_eq!(verdict, "ok", "{example}");
    }

    let mistakes = [
        "[mqt]",
        "[robot]\nport = 'a'",
        "[pipeline.a]\nfrom = 7",
        "[pipeline.a]\nfrom = 'b'\nperiod = 100",
        "[pipeline.a]\nfrom = 'b'\nsteps = [{ filtre = 'x' }]",
        "[pipeline.a]\nfrom = 'b'\nto = ['mqt']",
        "[pipeline.a]\nfrom = 'b'\nto = [{ mqtt = { qos = 2 } }]",
    ]
    .map(String::from);
    for (mistake, verdict) in mistakes.iter().zip(verdicts(&mistakes)) {
        assert_ne!(verdict, "ok", "{mistake}");
    }
}
