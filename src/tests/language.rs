//! Language models on a device whose bindings are smaller than their caches and their experts.

use std::path::Path;

use super::devices::Profile;
use crate::{Checkpoint, LanguageModel, LanguageOptions};

#[test]
#[ignore = "needs the references"]
fn a_context_past_one_binding() {
    let (folder, mut rng) = (std::env::var("TILEWRIGHT_REFERENCES").unwrap(), fastrand::Rng::with_seed(1));
    let text = Vec::from_iter((0..150).map(|_| rng.u32(..600)));
    for name in ["gpt-oss", "qwen3-experts"] {
        let (checkpoint, options) =
            (Checkpoint::open(Path::new(&folder).join(name)).unwrap(), LanguageOptions::default().chunk(32));
        let binding = Profile::Cramped.gpu().binding_bytes();
        assert!(checkpoint.memory(&options).unwrap().cache > 4 * binding);
        let [whole, split] = [Profile::Wide, Profile::Cramped].map(|profile| {
            let mut model = LanguageModel::new(profile.gpu(), &checkpoint, &options).unwrap();
            [149, 150].map(|len| model.logits(&text[..len], 1).unwrap().to_vec::<f32>().unwrap()).concat()
        });
        let worst = whole.iter().zip(&split).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
        assert!(worst < 1e-3, "{worst} for {name}");
    }
}
