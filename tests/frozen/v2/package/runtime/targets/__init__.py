"""One file for each kind of target: how it opens, moves, is hidden and is finished."""
