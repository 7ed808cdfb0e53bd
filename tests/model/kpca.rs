//! Dynamic kernel PCA against its equations, written out literally.

use framefold::gaussian::Gaussian;
use framefold::inverse::{DynamicKpca, KpcaSettings};
use framefold::kernel::Kernel;
use framefold::nalgebra::{DMatrix, dmatrix, dvector};
use framefold::prior::LinearPrior;
use framefold::{Sequence, Settings, embed, scenes};

use crate::support::worst_r2;

fn gaussian_kernel(a: &DMatrix<f64>, b: &DMatrix<f64>, width: f64) -> DMatrix<f64> {
    DMatrix::from_fn(a.nrows(), b.nrows(), |i, j| {
        (-(a.row(i) - b.row(j)).norm_squared() / (2.0 * width * width)).exp()
    })
}

fn assert_same_up_to_sign(ours: &DMatrix<f64>, theirs: &DMatrix<f64>, tolerance: f64) {
    for (ours, theirs) in ours.column_iter().zip(theirs.column_iter()) {
        let error = (ours - theirs * ours.dot(&theirs).signum()).norm() / theirs.norm();
        assert!(error < tolerance, "a relative error of {error}");
    }
}

#[test]
fn it_solves_equations_11_to_16_over_one_or_several_sequences() {
    let (settings, unseen) = (KpcaSettings::default(), scenes::roll(9, 7).frames);
    for lengths in [&[30][..], &[35, 6, 24]] {
        let sequences: Vec<Sequence> =
            lengths.iter().map(|&len| scenes::roll(len, len as u64).frames).collect();
        let kpca = DynamicKpca::fit(&sequences, &settings).unwrap();
        let (frames, Kernel::Gaussian { width }) =
            (Sequence::concat(&sequences).unwrap().to_rows(), kpca.kernel())
        else {
            panic!("the default is Gaussian")
        };
        let (len, kernel) = (frames.nrows(), gaussian_kernel(&frames, &frames, width));
        assert!((kernel.min() - 0.1).abs() < 1e-9);

        // Ω has one block for each sequence, so no transition joins two.
        let (mut omega, mut first) = (DMatrix::zeros(3 * len, 3 * len), 0);
        for &steps in lengths {
            omega
                .view_mut((first, first), (3 * steps, 3 * steps))
                .copy_from(&settings.chain.path_precision(steps).unwrap().to_dense());
            first += 3 * steps;
        }
        let h = DMatrix::<f64>::identity(len, len).kronecker(&settings.chain.readout);
        let v = (&kernel + DMatrix::identity(len, len) * settings.lambda).try_inverse().unwrap() * &h;
        let s = omega + h.tr_mul(&h) - v.transpose() * &kernel * &h;
        let z = DMatrix::from_columns(&[h.row_sum_tr()])
            .insert_columns(1, 3 * len - 1, 0.0)
            .qr()
            .q()
            .remove_column(0);
        let root = (z.transpose() * s * &z).symmetric_part().cholesky().unwrap().l().try_inverse().unwrap();
        let reach = &h * &z * root.transpose();
        // The smallest eigenvalues of (11) are the largest of its inverse.
        let eigen = reach.tr_mul(&reach).symmetric_eigen();
        let mut order: Vec<usize> = (0..3 * len - 1).collect();
        order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
        let scales = DMatrix::from_fn(2, 2, |i, j| {
            f64::from(i == j) * (len as f64 * KpcaSettings::VARIANCE / eigen.eigenvalues[order[i]]).sqrt()
        });
        let states = z * root.transpose() * eigen.eigenvectors.select_columns(&order[..2]) * scales;

        assert_same_up_to_sign(&kpca.latents(), &(h * &states), 1e-3);
        assert_same_up_to_sign(
            &kpca.embed(&unseen).unwrap(),
            &(gaussian_kernel(&unseen.to_rows(), &frames, width) * v * states),
            1e-3,
        );
        assert!(kpca.latents().row_sum().amax() < 1e-6);
    }
}

#[test]
fn with_no_dynamics_it_is_kernel_pca() {
    let chain = LinearPrior::new(
        dmatrix![0.0],
        &dmatrix![1.0],
        dmatrix![1.0],
        Gaussian::isotropic(dvector![0.0], 1.0),
    )
    .unwrap();
    let frames = scenes::cube(70, 8, 3).frames;
    let mut rows = frames.to_rows();
    let mean = rows.row_mean();
    rows.row_iter_mut().for_each(|mut row| row -= &mean);
    let components = rows.svd(true, false).u.unwrap().columns(0, 2) * 70f64.sqrt();
    let kpca = DynamicKpca::fit(
        std::slice::from_ref(&frames),
        &KpcaSettings { dim: 2, kernel: Some(Kernel::Linear), lambda: 1e7, chain },
    )
    .unwrap();
    assert_same_up_to_sign(&kpca.latents(), &components, 1e-2);
    // f of the training frames is each component, shrunk.
    assert!(worst_r2(&kpca.embed(&frames).unwrap(), &components) > 0.9999);
}

#[test]
fn both_forms_recover_the_states_of_the_published_scenes() {
    for scene in [scenes::roll(1500, 2), scenes::cube(2000, 32, 2)] {
        for (paper, bar) in [(true, 0.92), (false, 0.975)] {
            let latents =
                embed(std::slice::from_ref(&scene.frames), &Settings { paper, ..Settings::default() })
                    .unwrap()
                    .latents;
            let r2 = worst_r2(&latents[0], &scene.states);
            assert!(
                latents[0].ncols() == 2 && r2 > bar,
                "paper: {paper}, {} latents, R² {r2}",
                latents[0].ncols()
            );
        }
    }
}
