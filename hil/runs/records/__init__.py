"""Run records: written as a run goes, then resumed, replayed and reported on."""
