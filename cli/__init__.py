"""The command line: parse, call `runs`, print. torch and ART are imported only once work begins."""
