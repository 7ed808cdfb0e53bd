//! Everything that can be chosen about a fit, with each default and each check.

use serde::{Deserialize, Serialize};

use crate::basis::{MOST_COORDINATES, Scaling};
use crate::error::{Error, Result};
use crate::inverse::{Choices, KernelKind, Recipe};
use crate::progress::Progress;

/// The family of the dynamics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum DynamicsKind {
    /// For a series: a sum of levels, trends, seasons and resonators.
    Chains,
    /// Linear-Gaussian and stable, over the last few latents.
    Linear,
    /// A Gaussian process dynamical model.
    Gpdm,
    /// Follows the training frames, and moves between moments of like motion.
    Successors,
}

/// How a frame is taken in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum UpdateKind {
    /// Kalman's update, for a linear ĝ.
    Linear,
    /// Kalman's update in each likely chart of a curved ĝ, and then their mixture.
    Charts,
    /// The iterated unscented update, through ĝ itself.
    Unscented,
}

/// How to fit a model. What is left as `None` is chosen from the data, and a fitted model's
/// [`settings`](crate::Model::settings) give the same model again.
///
/// ```
/// use framefold::{KernelKind, Model, Settings, scenes};
///
/// let given = Settings { kernel: Some(KernelKind::Linear), ..Settings::default() };
/// let model = Model::fit(&[scenes::roll(300, 1).frames], &given)?;
/// assert!(model.settings().dim.is_some());
/// println!("{}", model.summary());
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(next_help_heading = "Model (what is not given is chosen from the data)", about = None, long_about = None))]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The number of latent coordinates.
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub dim: Option<usize>,
    /// The kernel of the inverse map f.
    #[cfg_attr(feature = "cli", arg(long))]
    pub kernel: Option<KernelKind>,
    /// The kind of dynamics.
    #[cfg_attr(feature = "cli", arg(long))]
    pub dynamics: Option<DynamicsKind>,
    /// How a frame is taken in.
    #[cfg_attr(feature = "cli", arg(long))]
    pub update: Option<UpdateKind>,
    /// The columns that are known inputs, by name or by number from 0.
    #[cfg_attr(
        feature = "cli",
        arg(id = "known", long = "inputs", value_name = "LIST", value_delimiter = ',')
    )]
    #[serde(deserialize_with = "names_or_numbers")]
    pub inputs: Vec<String>,
    /// The columns that are angles, in degrees or radians.
    #[cfg_attr(feature = "cli", arg(long, value_name = "LIST", value_delimiter = ','))]
    #[serde(deserialize_with = "names_or_numbers")]
    pub angles: Vec<String>,
    /// The periods of a series' seasons, in steps.
    #[cfg_attr(feature = "cli", arg(long, value_name = "LIST", value_delimiter = ','))]
    pub period: Vec<f64>,
    /// The number of past latents that linear or GPDM dynamics read.
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub order: Option<usize>,
    /// How channels are scaled.
    #[cfg_attr(feature = "cli", arg(long))]
    pub scaling: Option<Scaling>,
    /// The number of principal components that f reads.
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub components: Option<usize>,
    /// The number of earlier frames that f reads too.
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub delays: Option<usize>,
    /// The Gaussian kernel's width, in spacings between landmark frames.
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub width: Option<f64>,
    /// The weight of f's smoothness.
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    #[serde(alias = "lambda_")]
    pub lambda: Option<f64>,
    /// In f's prior, the share of its velocity that a latent keeps from step to step.
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub momentum: Option<f64>,
    /// In f's prior, the variance of f's errors over that of a step's acceleration.
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub jitter: Option<f64>,
    /// The standard deviation of the sensor noise, in the input's units.
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub noise: Option<f64>,
    /// Refine the training path under the GPDM prior, by balanced MAP.
    #[cfg_attr(feature = "cli", arg(long))]
    pub refine_path: bool,
    /// Predict a video by a grid of overlapping tiles. With no other setting, learn nothing else.
    #[cfg_attr(feature = "cli", arg(long))]
    pub tiles: bool,
    /// Start from the published method, whose dynamics and update may be overridden.
    #[cfg_attr(feature = "cli", arg(long))]
    pub paper: bool,
    /// The megabytes of training frames that the model may keep, before compression [default: 512].
    #[cfg_attr(feature = "cli", arg(long, value_name = "MB"))]
    pub budget: Option<f64>,
    /// Where progress and notes go.
    #[cfg_attr(feature = "cli", arg(skip))]
    #[serde(skip)]
    pub progress: Progress,
}

fn text_of(value: serde_json::Value) -> String {
    match value {
        serde_json::Value::String(word) => word,
        serde_json::Value::Array(items) => items.into_iter().map(text_of).collect::<Vec<_>>().join(","),
        number => number.to_string(),
    }
}

fn names_or_numbers<'de, D: serde::Deserializer<'de>>(
    given: D,
) -> std::result::Result<Vec<String>, D::Error> {
    Ok(match serde_json::Value::deserialize(given)? {
        serde_json::Value::Array(items) => items.into_iter().map(text_of).collect(),
        serde_json::Value::Null => Vec::new(),
        one => vec![text_of(one)],
    })
}

/// The most latents that may be asked for.
pub(super) const MOST_LATENTS: usize = 64;
/// The settings that a sum of chains reads.
const OF_CHAINS: [&str; 8] = ["dim", "dynamics", "scaling", "noise", "budget", "inputs", "angles", "period"];

impl Settings {
    /// Whether nothing that is given rules out a sum of chains.
    pub(crate) fn allows_chains(&self) -> bool {
        self.dynamics.is_none_or(|kind| kind == DynamicsKind::Chains)
            && (self.dim.is_none() || self.dynamics.is_some())
            && self.given().iter().all(|(name, _)| OF_CHAINS.contains(&name.as_str()))
    }

    /// The dynamics that are asked for, by name or by a setting that only they have.
    pub(crate) fn wanted_dynamics(&self) -> Option<DynamicsKind> {
        self.dynamics.or((!self.period.is_empty()).then_some(DynamicsKind::Chains))
    }

    /// An option that is given and that only a series can have.
    pub(crate) fn series_option(&self) -> Option<&'static str> {
        let options = [
            ("--inputs", !self.inputs.is_empty()),
            ("--angles", !self.angles.is_empty()),
            ("--period", !self.period.is_empty()),
            ("--dynamics chains", self.dynamics == Some(DynamicsKind::Chains)),
        ];
        options.into_iter().find(|(_, is_given)| *is_given).map(|(name, _)| name)
    }

    /// The bytes of training frames that a model may keep.
    pub(crate) fn budget_bytes(&self) -> f64 {
        self.budget.unwrap_or(512.0) * 1e6
    }

    pub(crate) fn choices(&self) -> Choices {
        let Self { dim, components, width, lambda, momentum, jitter, .. } = *self;
        Choices { dim, components, width, lambda, momentum, jitter }
    }

    /// The name and value of each setting that is not at its default. A switch has no value.
    fn given(&self) -> Vec<(String, Option<String>)> {
        let Ok(serde_json::Value::Object(fields)) = serde_json::to_value(self) else { return Vec::new() };
        let entry = |(name, value): (String, serde_json::Value)| match value {
            serde_json::Value::Null | serde_json::Value::Bool(false) => None,
            serde_json::Value::Bool(true) => Some((name, None)),
            serde_json::Value::Array(items) if items.is_empty() => None,
            value => Some((name, Some(text_of(value)))),
        };
        fields.into_iter().filter_map(entry).map(|(name, value)| (name.replace('_', "-"), value)).collect()
    }

    /// Whether no setting is given, but perhaps this one.
    pub(crate) fn names_only(&self, setting: &str) -> bool {
        self.given().iter().all(|(name, _)| name == setting)
    }

    /// Whether tiles alone can honour them.
    pub(crate) fn suit_tiles(&self) -> bool {
        Self { noise: None, ..self.clone() }.names_only("tiles")
    }

    /// These settings, with those that give `recipe` again.
    pub(crate) fn with_recipe(&self, recipe: &Recipe, scaling: Scaling) -> Self {
        let tuned = |value: f64| recipe.lambda.is_finite().then_some(value);
        Self {
            dim: Some(recipe.dim),
            kernel: Some(recipe.kernel),
            scaling: Some(scaling),
            components: Some(recipe.components),
            delays: Some(recipe.delays),
            width: (recipe.kernel == KernelKind::Gaussian).then_some(recipe.width),
            lambda: tuned(recipe.lambda),
            momentum: tuned(recipe.momentum),
            jitter: tuned(recipe.jitter),
            ..self.clone()
        }
    }

    /// Fails if any setting is given, since it would be ignored in this `case`.
    pub(crate) fn check_unused(&self, case: &str) -> Result<()> {
        let refusal = |(name, _): &(String, _)| Err(Error::Usage(format!("--{name} has no meaning {case}")));
        self.given().first().map_or(Ok(()), refusal)
    }

    /// Fails if a setting is out of range, or if one would be ignored because of another.
    pub fn check(&self) -> Result<()> {
        let counts = [
            ("dim", self.dim, 1, MOST_LATENTS),
            ("order", self.order, 1, 32),
            ("components", self.components, 1, MOST_COORDINATES),
            ("delays", self.delays, 0, 64),
        ];
        let numbers = [
            ("width", self.width, 0.1, 100.0),
            ("lambda", self.lambda, 1e-12, 1e12),
            ("momentum", self.momentum, 0.0, 0.999),
            ("jitter", self.jitter, 1e-6, 1e6),
            ("noise", self.noise, 0.0, 1e150),
            ("budget", self.budget, 1e-3, 1e9),
        ];
        let periods = self.period.iter().map(|&period| ("period", Some(period), 2.0, 1e9));
        let counts = counts.map(|(name, value, low, high)| {
            (name, value.map(|value| value as f64), f64::from(low), high as f64)
        });
        for (name, value, low, high) in counts.into_iter().chain(numbers).chain(periods) {
            if let Some(value) = value.filter(|value| !(low..=high).contains(value)) {
                return Err(Error::Usage(format!(
                    "--{name} {value} is past the limit: it must be from {low:?} to {high:?}"
                )));
            }
        }
        if self.dim.unwrap_or(1) * self.order.unwrap_or(1) > 256 {
            return Err(Error::Usage("--dim times --order is past the limit of 256".into()));
        }
        let given = self.given();
        let refuse = |active: bool, cause: &str, ruled_out: &dyn Fn(&str) -> bool| match given
            .iter()
            .find(|(name, _)| active && ruled_out(name))
        {
            Some((name, _)) => {
                Err(Error::Usage(format!("--{name} has no meaning {cause}; drop one of them")))
            }
            None => Ok(()),
        };
        let successors = self.dynamics == Some(DynamicsKind::Successors);
        let gpdm = self.dynamics == Some(DynamicsKind::Gpdm);
        let is_curved = |name: &str| match name {
            "update" => self.update != Some(UpdateKind::Linear),
            "kernel" => self.kernel == Some(KernelKind::Gaussian),
            _ => name == "width",
        };
        let of_paper = ["paper", "dim", "lambda", "budget", "dynamics", "update"];
        refuse(self.paper, "with --paper", &|name| {
            !of_paper.contains(&name) && (name != "order" || self.dynamics.is_none())
        })?;
        let chains = self.wanted_dynamics() == Some(DynamicsKind::Chains);
        refuse(chains, "with --dynamics chains or --period", &|name| !OF_CHAINS.contains(&name))?;
        refuse(!chains, "without --dynamics chains", &|name| name == "period")?;
        refuse(
            !self.inputs.is_empty(),
            "with --inputs, which need a linear ĝ and chains, linear dynamics or a GPDM",
            &|name| is_curved(name) || (successors && name == "dynamics"),
        )?;
        refuse(self.kernel == Some(KernelKind::Linear), "with --kernel linear", &|name| name == "width")?;
        refuse(successors, "with --dynamics successors", &|name| ["order", "width"].contains(&name))?;
        refuse(successors, "with --dynamics successors, which need a linear ĝ", &is_curved)?;
        refuse(!gpdm, "without --dynamics gpdm", &|name| name == "refine-path")
    }
}

/// The settings as command-line options.
impl std::fmt::Display for Settings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let option = |(name, value): (String, Option<String>)| {
            value.map_or_else(|| format!("--{name}"), |value| format!("--{name} {value}"))
        };
        formatter.write_str(&self.given().into_iter().map(option).collect::<Vec<_>>().join(" "))
    }
}
