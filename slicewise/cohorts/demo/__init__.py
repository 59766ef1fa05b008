"""A synthetic cohort of head phantoms, for trying the program with no data. It says nothing about real scans."""

from slicewise.cohorts.demo.writing import Variant, demo_cohort, write_demo_cohort

__all__ = ["Variant", "demo_cohort", "write_demo_cohort"]
