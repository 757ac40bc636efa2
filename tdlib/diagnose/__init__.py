"""Before any long training: is there a gap, what is it made of, and what would an augmentation do to it?"""

from tdlib.diagnose.diagnosis import Diagnosis, diagnose

__all__ = ["Diagnosis", "diagnose"]
