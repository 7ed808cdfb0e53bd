//! ĝ: its interpolation and its refinement.

use framefold::generator::Generator;
use framefold::inverse::{DynamicKpca, KpcaSettings};
use framefold::nalgebra::{DMatrix, dmatrix};
use framefold::{Sequence, scenes};

#[test]
fn interpolation_follows_a_plane_and_does_not_jump() {
    let latents = scenes::roll(800, 1).states;
    let plane = dmatrix![1.0, -2.0, 0.5; 3.0, 1.0, 0.0];
    let generator = Generator::new(&latents, &[Sequence::from_rows(&(&latents * &plane)).unwrap()]).unwrap();
    let line = |steps: usize| {
        DMatrix::from_fn(steps, 2, |t, axis| {
            latents[(100, axis)] + (latents[(400, axis)] - latents[(100, axis)]) * t as f64 / steps as f64
        })
    };
    let errors = |steps: usize| generator.decode(&line(steps)).unwrap().to_rows() - line(steps) * &plane;
    let largest_change = |steps: usize| {
        let errors = errors(steps);
        (errors.rows(1, steps - 1) - errors.rows(0, steps - 1)).amax()
    };
    assert!(errors(2000).abs().mean() < 0.05);
    // A jump would stay the same size however finely it was crossed.
    assert!(largest_change(100_000) < 0.2 * largest_change(10_000));
    assert!(
        generator.blends(&line(100)).unwrap().iter().all(|blend| (blend
            .iter()
            .map(|(_, weight)| weight)
            .sum::<f64>()
            - 1.0)
            .abs()
            < 1e-9)
    );
}

#[test]
fn refining_lowers_the_cost_of_every_latent_and_leaves_the_picture_much_as_it_was() {
    let (train, unseen) = ([scenes::cube(1000, 32, 1).frames], scenes::cube(100, 32, 2).frames);
    let map = DynamicKpca::fit(&train, &KpcaSettings::default()).unwrap();
    let latents = map.embed(&unseen).unwrap();
    let [plain, refined] = [Generator::new(&map.latents(), &train), Generator::refined(&map, &train)]
        .map(|generator| generator.unwrap().decode(&latents).unwrap());
    let [before, after] = [&plain, &refined].map(|frames| {
        (map.embed(frames).unwrap() - &latents).row_iter().map(|miss| miss.norm()).collect::<Vec<_>>()
    });
    let [errors, costs] = [
        [&plain, &refined].map(|frames| scenes::error(frames, &unseen)),
        [&before, &after].map(|costs| costs.iter().sum::<f64>() / 100.0),
    ];
    println!("mean |f(y) - x| {costs:.3?}, image error {errors:.3?}");
    assert!(before.iter().zip(&after).all(|(before, after)| *after <= before + 0.05));
    assert!(costs[1] < 0.8 * costs[0] && errors[1] < 1.05 * errors[0]);
}
