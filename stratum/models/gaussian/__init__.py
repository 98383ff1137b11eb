"""The Gaussian peak model of Karkar et al. (2019), which NOCIt uses."""
