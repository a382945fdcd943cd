"""The estimators, which all keep the contract in `base`."""
