// The technical note. `paper/build` makes the files in generated/ and then sets it.
#let title = "framefold: one latent dynamical model for video and series"
#set document(title: title, date: none)
#set page(paper: "a4", margin: (x: 2.4cm, y: 2.3cm), numbering: "1")
#set text(size: 10.5pt, lang: "en", region: "gb")
#set par(justify: true)
#set heading(numbering: "1.1")
#show heading: set block(above: 1.3em, below: 0.8em)
// Letters, so that they cannot be taken for the numbers of the paper's equations.
#set math.equation(numbering: n => numbering("(a)", n), supplement: none)
#show figure.caption: set text(size: 9.5pt)
#set table(stroke: (_, y) => if y == 0 { (bottom: 0.5pt) }, inset: (x: 7pt, y: 4pt))

#let scores = json("generated/scores.json")
#let Hh = $hat(H)$
#let gh = $hat(g)$
#let one = $bold(1)$

#align(center)[
  #text(size: 16pt, weight: "bold", title) \
  #v(0.2em)
  A technical note
]

#pad(x: 1.2cm, y: 0.6em)[
  Rahimi, Recht and Darrell [1] showed that an eigenproblem can learn the map from the frames of a
  video to a few coordinates that move smoothly. framefold builds a whole generative model on that
  map, and learns its settings and its dynamics from the data. This note states the model, gives the
  forms of its algebra that make it fast, lists the corrections that the published equations need,
  and repeats the two published experiments. Equations with numbers are those of [1]; ours have letters.
]

= The model

A sequence has $T$ frames $y_t$ of $D$ values each. Behind it is a Markov state $x_t$, of which $d$
coordinates, the latents $z_t = H x_t$, decide what a frame looks like:
$ x_(t+1) tilde p(x_(t+1) | x_t), quad y_t tilde p(y_t | z_t). $
The parts are fitted in turn: a map $f$ from frames to latents, then the dynamics of the path that
$f$ gives, then a generator #gh that leads back to frames. After that, each use is a query. A texture
is a draw, denoising and gap filling are the posterior given all frames, a forecast is the predictive
distribution, classes compete by the evidence $p(Y)$, and an alarm is a frame far from its prediction.

*Coordinates.* A series with few channels is only centred and scaled. Large frames are summed over
blocks of pixels and projected on principal axes. Both steps are orthogonal, so a frame divides into
coordinates and a remainder, and the product of their densities is a density over the frame in the
input's units. The evidence of any two models is therefore on one scale. Between videos that differ only in
their motion, though, small differences in the fit to appearance can outweigh it, so the models of a
classifier share their coordinates.

*The inverse map.* With a linear-Gaussian chain as a prior on each latent, $f$ and the path minimise
$ sum_t norm(H x_t - f(y_t))^2 + sum_t norm(x_t - A x_(t-1))_Sigma^2 + lambda sum_i norm(f_i)_k^2 $ <cost>
while the latents are held to zero mean and a fixed, isotropic covariance; these are (8)–(10). The last
norm belongs to a kernel $k$. With $A = 0$ the solution is kernel PCA. The result is sensitive to the
kernel's width, to $lambda$ and to the prior, so framefold picks them by how well the latents of
held-out stretches predict their own future.

Two repairs follow. If one axis moves slowly, a later eigenvector may be a mere function of an earlier
one, so each latent is the mixture of eigenvectors with the most variance, for its cost, that the
earlier latents leave unexplained. Eigenvectors also resemble cosines of the true state, and crowd
together at the edges. For up to four latents, a smooth map $phi$ undoes this by minimising
$sum_t [-log p(e_t (phi)) - log abs(det phi'(z_t))]$, where $e_t$ is the prior's prediction error and $p$ is
Student's density.

*The dynamics.* The prior in @cost serves to find $f$, but it is too vague to forecast or to sample
with. One of three families replaces it, chosen by the error of held-out forecasts many steps ahead.

- _Linear_: a stable autoregression on the last few latents, fitted by expectation-maximisation.
- _GPDM_: a Gaussian process from one state to the next. Its kernel is learned under the path density
  that Wang derives [2]. That density is neither Markov nor quadratic and cannot stand in @cost;
  conditioned on the training path, through inducing points, it gives a Markov predictor.
- _Successors_: a hidden chain over training frames $j$ drives $z_(t+1) = A z_t + b_j + "noise"$. The chain
  usually steps to the next frame. It may pause, skip, or jump to another moment of like motion, after
  which $A$ fades the mismatch.

*The generator.* $gh(z)$ is a weighted sum of the 16 training frames whose latents are nearest to $z$.
The weights fit a plane, and fall to zero at the next neighbour so that #gh is continuous. Inference
needs the error of #gh as well, so it uses overlapping charts. In the chart about $c$, a frame's coordinates are
$ u = m + J (z - c) + W epsilon + "noise", quad epsilon tilde cal(N)(0, I), $ <chart>
where $J$ is the local plane and $W$ the spread of the neighbours about it.

*Inference.* Each chart admits an exact Kalman update, and the filter mixes those. The charts' weights
depend only on the prediction, so $p(y_t | y_(1:t-1))$ integrates to one; omitting unlikely charts turns it
into a lower bound. The published route, an unscented filter through #gh, is available too. It is
relinearised about the posterior, which for images is far narrower than the prediction, and its
evidence is then only an estimate.

Two things depart from this scheme. By default a video sample is steered: its jumps are planned
around dead ends and spread over several frames, and the plain draw is an option. And since real
footage seldom repeats as a whole, denoising may use a grid of overlapping tiles, each a small linear model.

= Fast forms

== One Cholesky factor

Take the latents' chains to be independent, alike and stationary. For one chain, let $Omega$ be the
precision of its whole path, and let #Hh pick the observed coordinate at every step. Let $K$ be the
kernel matrix of the frames. Minimising @cost over the coefficients of $f$ leaves the quadratic form
$ S = Omega + lambda Hh^top (K + lambda I)^(-1) Hh. $ <form>
The unobserved coordinates can be minimised out too. What remains is $T times T$:
$ M = G^(-1) + P^(-1), quad G = K slash lambda + I, quad P = Hh Omega^(-1) Hh^top. $
The latents are the lowest eigenvectors of $M$ among vectors of zero mean. $P$ is the prior's
autocovariance, a Toeplitz block for each sequence, and a product with it takes two linear-time
recursions. Neither inverse is formed, because
$ M^(-1) v = G u = P (v - u), quad u = (G + P)^(-1) P v, $
and $u slash lambda$ holds the coefficients of $f$ for that vector. One Cholesky factor of $G + P$ therefore
serves every iteration. With $m = M^(-1) one$, replacing $v$ by $v - one (m^top v) slash (one^top m)$ enforces
the zero mean. The iteration is block Lanczos, since periodic motion makes eigenvalues come in pairs.

== Linear time

Restrict $f$ to $w^top phi.alt(y)$, for $r$ features built on landmark frames, and let $Phi$ be their
$T times r$ matrix. Minimising @cost over the path leaves
$ w^top Phi^top (I + P)^(-1) Phi w + lambda norm(f)_k^2. $
The first term is a sum of squared, scaled
prediction errors, which one pass of a Kalman filter over the columns of $Phi$ supplies. We put the
constraints on the values of $f$ and not on the path, a small departure from (9) and (10), and get an
$r times r$ generalised eigenproblem. The cost is $O(T r^2)$. This is the form that framefold uses by default.

== No pass over pixels

For 8-bit frames, the distances in $K$ come exactly from an integer Gram matrix. They also suffice to
refine #gh, which [1] does by lowering $norm(f(y) - z)$. For weights $a_j$ that sum to one,
$ norm(sum_j a_j y_j - y_i)^2 = sum_j a_j norm(y_j - y_i)^2 - 1/2 sum_(j, k) a_j a_k norm(y_j - y_k)^2, $
so $f$ of any blend is known from those distances, and the search runs over the weights alone.

== No $D times D$ matrix

In an unscented update with $s$ sigma points, let the columns of $F$ be the centred points and those of
$E$ their centred images, each scaled by the root of its weight. Let $e$ be the innovation and $R$ the
diagonal noise. With $N = I + E^top R^(-1) E$ and $b = E^top R^(-1) e$, the mean moves by $F N^(-1) b$, the covariance
becomes $F N^(-1) F^top$, and
$ -2 log p(y_t | y_(1:t-1)) = e^top R^(-1) e - b^top N^(-1) b + log det R + log det N + D log 2 pi. $
The cost is $O(D s^2)$. A missing value is a row left out, and low-rank noise, such as $W$ in @chart, is more columns of $E$.

= Errata

These concern the text of [1] with its appendix. None of them alters the method.

#table(
  columns: (auto, 1fr),
  align: left,
  table.header[*Place*][*Correction*],
  [(11)], [The cost is minimised, so the eigenvectors wanted are those of the $d$ _smallest_ eigenvalues, though the text asks for the top ones.],
  [(13)], [$V$ must be transposed: $S = Omega + Hh^top Hh - V^top K Hh$. This equals @form, since $I - (K + lambda I)^(-1) K = lambda (K + lambda I)^(-1)$.],
  [(14)], [The mean constraint is $one^top Hh x = 0$, so $Z$ spans the null space of $one^top Hh$, not of $Hh one$.],
  [(20), (33), (36)], [A factor $lambda$ is missing before $(K + lambda I)^(-1)$. In (20) it only scales the cost. In the other two it sets the balance against $Omega$, and so changes the solution.],
)

= The two experiments

Both scenes are driven by a smooth random walk in a box, which bounces off the walls and so does not
follow the prior. The _roll_ shows 1,500 states $(a, b)$ as $(a, b cos 2b, b sin 2b)$. The _cube_ is 2,000 grey
frames of $64 times 64$ pixels, in which azimuth and elevation vary. The library renders both; they follow
the descriptions in [1] and are not the original data.

Every method is asked for two latents. We fit the best affine map from those to the true states, and
report $R^2$ for the worse of the two coordinates. _Published settings_ is the exact solver with the
third-order chain and the kernel width of [1]; the values left open there are set to $lambda = 0.001$ and a
stationary variance of 3,000. _Self-tuned_ is framefold's default. Kernel PCA and Isomap are those of
scikit-learn, and each gets the best of five widths or neighbour counts as judged by the true states.

#figure(
  table(
    columns: 5,
    align: (left, right, right, right, right),
    table.header([], ..scores.roll.keys().map(strong)),
    ..for (scene, row) in scores { (scene, ..row.values()) },
  ),
  caption: [$R^2$ of the worse coordinate, on one walk for each scene. The figures vary from walk to walk.],
)

#figure(
  image("generated/roll.png", width: 92%),
  caption: [The roll, after Figure 1 of [1]. Each recovered path is shown after its affine map. Colour is the true $b$.],
)

#figure(
  image("generated/cube.png", width: 92%),
  caption: [The cube, after Figure 2 of [1]. Colour is the true elevation.],
)

The peers see the frames as an unordered set, while $f$ also knows which frame followed which. The
scenes are free of noise and have exactly two degrees of freedom, so they test the inverse map and say
little about real footage. The command `paper/build` reruns both experiments and sets this note with the results.

#heading(numbering: none)[References]

#set enum(numbering: "[1]")
+ Ali Rahimi, Ben Recht and Trevor Darrell. _Nonlinear Latent Variable Models for Video Sequences._
+ Jack M. Wang. _A note on the prior of GPDM latent variables._
