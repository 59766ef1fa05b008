"""Find bad files, duplicates and shortcuts before training. Checks return findings, and others report them."""

from slicewise.cohorts.checks.auditing import Audit, audit
from slicewise.cohorts.checks.findings import Finding
from slicewise.cohorts.checks.profiles import Profile, profile_of

__all__ = ["Audit", "Finding", "Profile", "audit", "profile_of"]
