"""Results made elsewhere, read for `compare`."""

from fairtrial.foreign.glossary import GLOSSARY

__all__ = ["GLOSSARY"]
