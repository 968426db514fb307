# Given to pyswarms as its logging configuration: change nothing.
version: 1
incremental: true
