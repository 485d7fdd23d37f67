"""This package renders the spec as WMCore's WMWorkload tree, for its agents and scripts. It is only ever written."""
