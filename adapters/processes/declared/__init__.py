"""The parts of a declared program that start no process: its command line, its progress and its result file."""
