use std::fs;

use crate::{assert_exact, stopped_halfway};

#[test]
fn each_damaged_file_is_named_and_nothing_is_lost() {
    for backend in ["state.backend=memory", "state.backend=rocksdb"] {
        let project = stopped_halfway(&[backend, "checkpoint.retain=1"]);
        let committed = (project.rows("copy"), project.rows("out"));
        let files = [project.checkpoints(), project.files("checkpoints", "state-")].concat();
        assert!(files.len() >= 4, "{files:?}");
        for file in files {
            let whole = fs::read(&file).unwrap();
            let mut altered = whole.clone();
            altered[whole.len() / 2] ^= 1;
            for damaged in [Some(&whole[..whole.len() - 1]), Some(&altered), None] {
                damaged.map_or_else(|| fs::remove_file(&file), |bytes| fs::write(&file, bytes)).unwrap();
                project
                    .run(&[backend])
                    .exits(1)
                    .says(&[file.file_name().unwrap().to_str().unwrap(), "--fresh"]);
            }
            fs::write(&file, whole).unwrap();
        }
        assert_eq!((project.rows("copy"), project.rows("out")), committed);
        project.run(&[backend]).succeeds();
        assert_exact(&project);
    }
}

#[test]
fn an_earlier_checkpoint_is_used_only_when_asked_for() {
    let project = stopped_halfway(&[]);
    let earlier =
        format!("checkpoints/{}", project.checkpoints().last().unwrap().file_name().unwrap().display());
    project.run(&["sources.events.on_end=hold", "checkpoint.interval=1h"]).succeeds();
    fs::write(project.checkpoints().last().unwrap(), "{").unwrap();
    project.run(&[]).exits(1).says(&["is damaged", &format!("--from {earlier} --overwrite")]);
    project.run(&["--from", &earlier]).exits(2).says(&["--overwrite"]);
    project.run(&["--from", &earlier, "--overwrite"]).succeeds();
    assert_exact(&project);
}

#[test]
fn a_newer_format_is_not_guessed_at() {
    let project = stopped_halfway(&[]);
    let newest = project.checkpoints().pop().unwrap();
    fs::write(&newest, fs::read_to_string(&newest).unwrap().replacen("\"format\":2", "\"format\":3", 1))
        .unwrap();
    project.run(&[]).exits(1).says(&["has format 3", "newer wasmill"]);
}
