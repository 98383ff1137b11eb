"""Models in which an allele's height is gamma or negative binomial about its dose."""
