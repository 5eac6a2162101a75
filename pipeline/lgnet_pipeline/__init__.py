"""The offline stages: index, proposals, class activation boxes and affinities."""
