"""scikit-learn's quadratic discriminant analysis."""

import numpy as np
from sklearn.base import BaseEstimator

from stacking.learners.converted import Converted, NoForm
from stacking.learners.estimator import EstimatorLearner, Params
from stacking.model.gaussians import ClassDensities, Gaussians
from stacking.model.records import Array


class QuadraticDiscriminant(EstimatorLearner):
    classifier = "sklearn.discriminant_analysis:QuadraticDiscriminantAnalysis"
    needs_scaling = True

    @classmethod
    def defaults(cls, params: Params) -> Params:
        if params:
            return {}
        # The plain one raises on collinear columns and on small classes.
        return {"solver": "eigen", "shrinkage": "auto", "tol": 0.0}

    @classmethod
    def convert(cls, estimator: BaseEstimator, x: Array, y: Array) -> Converted:
        whitenings = [
            axes / np.sqrt(variances)
            for axes, variances in zip(estimator.rotations_, estimator.scalings_, strict=True)
        ]
        columns = x.shape[1]
        if any(whitening.shape != (columns, columns) for whitening in whitenings):
            raise NoForm
        # Any rotation of a whitening gives the same distances, and a triangle takes half the room.
        flipped = np.array(whitenings)[:, ::-1].transpose(0, 2, 1)
        triangles = np.asarray(np.linalg.qr(flipped, mode="r"))
        factors = triangles.transpose(0, 2, 1)[:, ::-1, ::-1]
        gaussians = Gaussians.of(estimator.means_, factors, np.log(estimator.priors_))
        return Converted(ClassDensities(gaussians, 1, 1), "margin")
