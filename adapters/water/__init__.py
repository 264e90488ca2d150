"""Water distribution calculations on EPANET. `catalogue` lists them."""
