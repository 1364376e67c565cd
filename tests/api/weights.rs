//! Safetensors files, whole and damaged.

use tilewright::{Weights, f16};

use crate::{GPU, PORTABLE, evaluate, vector};

/// Its header has an odd length, so that the data is not aligned.
fn file() -> Vec<u8> {
    let header = r#"{"h": {"dtype":"F16","shape":[3],"data_offsets":[0,6]},"d":{"dtype":"U64","shape":[],"data_offsets":[6,14]}} "#;
    let halves = [1.0, -2.0, 0.5].map(|x| f16::from_f32(x).to_le_bytes());
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), halves.as_flattened(), &[0; 8]].concat()
}

#[test]
fn weights_go_from_a_file_to_the_device() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mes poids é.SAFETENSORS");
    std::fs::write(&path, file()).unwrap();
    let weights = Weights::open(&path).unwrap();
    assert_eq!(weights.names().collect::<Vec<_>>(), ["d", "h"]);
    for gpu in [&*GPU, &*PORTABLE] {
        let y = evaluate(gpu, &[&vector([f16::ONE])], |g, x| x[0] + g.constant(weights.get("h").unwrap()));
        assert_eq!(y.as_slice::<f16>().unwrap(), [2.0, -1.0, 1.5].map(f16::from_f32));
    }

    std::fs::write(&path, b"").unwrap();
    assert!(weights.get("h").unwrap().read().unwrap_err().to_string().starts_with(&path.display().to_string()));
}

#[test]
fn a_bad_file_is_named_with_its_cause() {
    let (whole, open) = (file(), |bytes: &[u8]| Weights::from_bytes(bytes.to_vec()));
    let errors = [
        open(b"").unwrap_err(),
        open(b"<!DOCTYPE html><html><head><title>404").unwrap_err(),
        open(&whole[..40]).unwrap_err(),
        open(&whole[..whole.len() - 1]).unwrap_err(),
        open(&[&2_u64.to_le_bytes()[..], b"[1"].concat()).unwrap_err(),
        open(&whole).unwrap().get("d").unwrap_err(),
        open(&whole).unwrap().get("w").unwrap_err(),
    ];
    insta::assert_snapshot!(errors.map(|error| error.to_string()).join("\n"));
    assert!(Weights::open("no/such/file").unwrap_err().to_string().starts_with("no/such/file: "));
}
