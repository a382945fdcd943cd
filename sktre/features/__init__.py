"""What the factors read of x: its scaling, its views, and which observations are unlike the simulations."""
