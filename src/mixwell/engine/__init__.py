"""The one EM loop, with its stopping rule, acceleration and search. It names no family."""
