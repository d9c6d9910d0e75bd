"""Resampling: `resample` evaluates a `measure` on blocks of `draws`. It knows no metric."""
