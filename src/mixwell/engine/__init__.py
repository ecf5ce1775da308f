"""The one EM loop, with its stopping rule and acceleration. It names no family."""
