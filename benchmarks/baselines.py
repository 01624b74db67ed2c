"""What fieldmark's accuracy is set beside, on the same photo features."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

# Chosen on folds of the seen classes' training photos, as fieldmark's own settings were.
WITHIN_SHRINKAGE = 0.6
ERROR_SHRINKAGE = 0.8


def normalised(train, test):
    """Centre both sets of features on the training mean, and give them unit length."""
    return [(x - train.mean(0)) / np.linalg.norm(x - train.mean(0), axis=1, keepdims=True) for x in (train, test)]


def logistic_regression(train, labels, test, classes):
    """Give (photos, classes) probabilities. The penalty is chosen on a fifth of the training photos."""
    train, test = normalised(train, test)
    held = np.arange(len(train)) % 5 == 0

    def fitted(strength, rows):
        return LogisticRegression(C=strength, max_iter=300).fit(train[rows], labels[rows])

    strength = 100
    if np.bincount(labels).max() >= 5:
        strength = max((10, 30, 100), key=lambda each: fitted(each, ~held).score(train[held], labels[held]))
    model = fitted(strength, slice(None))
    probabilities = np.zeros((len(test), classes))
    probabilities[:, model.classes_] = model.predict_proba(test)
    return probabilities


def class_mean_regression(train, labels, test, sources):
    """Give (photos, classes) scores from a kernel ridge regression of class means on knowledge.

    Features are whitened by the within-class covariance. Each source, a matrix with a row per class, gives
    one linear kernel, weighted by marginal likelihood. A class with no photos is a Gaussian around its
    predicted mean, widened by the covariance of the leave-one-class-out errors. Where every class has
    photos, a photo goes to the nearest of the regression's fitted means.
    """
    train, test = (torch.tensor(x).double() for x in normalised(train, test))
    seen, index = torch.tensor(labels).unique(return_inverse=True)
    means = torch.stack([train[index == number].mean(0) for number in range(len(seen))])
    if len(train) > len(seen):
        deviations, freedom = train - means[index], len(train) - len(seen)
        whitening, _ = _whitening(deviations, freedom, shrinkage=WITHIN_SHRINKAGE)
        whitening /= ((deviations @ whitening).square().mean(1).sum() / freedom).sqrt()
        means, test = means @ whitening, test @ whitening

    centred = [torch.tensor(source - source.mean(0)).double() for source in sources]
    kernels = [rows @ rows.T / rows.square().sum(1).mean() for rows in centred]
    kernels = torch.stack([*kernels, torch.eye(len(kernels[0])).double()])
    weights = _marginal_likelihood(kernels[:, seen][:, :, seen], means)
    kernel = torch.tensordot(weights[:-1], kernels[:-1], dims=1)
    inverse = torch.linalg.inv(kernel[seen][:, seen] + (weights[-1] + 1e-3) * torch.eye(len(seen)))
    predicted = kernel[:, seen] @ inverse @ means
    if len(seen) == len(kernel):
        return -torch.cdist(test, predicted).numpy()

    errors = inverse @ means / inverse.diagonal()[:, None]
    widening, log_volume = _whitening(errors, len(errors), shrinkage=ERROR_SHRINKAGE, plus=1)
    scores = -torch.cdist(test @ widening, predicted @ widening).square() - log_volume
    scores[:, seen] = -torch.cdist(test, means).square()
    return scores.numpy()


def _whitening(deviations, freedom, *, shrinkage, plus=0):
    variances, axes = torch.linalg.eigh(deviations.T @ deviations / freedom)
    variances = plus + (1 - shrinkage) * variances + shrinkage * variances.mean()
    return axes / variances.sqrt(), variances.log().sum()


def _marginal_likelihood(kernels, means):
    products = means @ means.T / means.square().sum(1).mean()
    logs = torch.full((len(kernels),), -1.0, dtype=torch.double, requires_grad=True)
    optimiser = torch.optim.LBFGS([logs], max_iter=40, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        kernel = torch.tensordot(logs.exp(), kernels, dims=1) + 1e-3 * kernels[-1]
        value = kernel.logdet() + torch.linalg.solve(kernel, products).trace()
        value.backward()
        return value

    optimiser.step(loss)
    return logs.detach().exp()
