"""UMAP pictures of clouds. They differ between machines, so no statistic may rest on them."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.neighbors import NearestNeighbors

from lrhnb.arrays import Floats
from lrhnb.geometry.checks import as_cloud
from lrhnb.geometry.graph import unit_rows


def shared_umap(clouds: Sequence[Floats], rng: np.random.Generator) -> list[Floats]:
    """Planar coordinates for the rows' directions in several versions of one cloud.

    One embedding is fitted to them all together. Separate fits would differ even for equal clouds,
    and `UMAP.transform` shifts the points that it places.
    """
    points = unit_rows(as_cloud(np.vstack(clouds), min_rows=4))
    # Every point has a copy in each version, so UMAP's usual 15 neighbours are multiplied too.
    k = min(15 * len(clouds), len(points) - 1)
    # An exact search is quicker than compiling UMAP's approximate one.
    distances, nearest = NearestNeighbors(n_neighbors=k).fit(points).kneighbors(points)
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", message=".*(precomputed_knn|compatibility_layout|Tensorflow)"
        )
        from umap import UMAP  # Importing compiles for several seconds, which a warm run skips.

        plane = UMAP(
            k,
            init="pca",
            n_jobs=1,
            random_state=rng.integers(2**31),
            precomputed_knn=(nearest, distances.astype(np.float32)),
        ).fit_transform(points)
    return np.split(plane, np.cumsum([len(cloud) for cloud in clouds])[:-1])
