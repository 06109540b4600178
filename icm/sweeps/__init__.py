"""Many runs on Ray: seeds times a grid, or a search. docs/sweeps.md has the file's format and the folder's."""
