"""Cases that a flow plays against recorded results and fakes (docs/evals.md)."""
