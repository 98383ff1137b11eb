"""Draw the README's picture, from a simulated mixture: python scripts/draw_picture.py"""

from pathlib import Path

import stratum

lab = {"calibration": "identifiler-plus", "frequencies": "nist1036"}
peaks = stratum.simulate(**lab, proportions=[1, 2, 4], amplitude=4000).profiles
fit = stratum.diagnose(peaks.assign(sample="A simulated mixture of three"), contributors=3, **lab)
figure = fit.plot_profile()
figure.set_size_inches(12, 5.2)
figure.savefig(Path(__file__).parents[1] / "docs" / "mixture.png", dpi=90)
