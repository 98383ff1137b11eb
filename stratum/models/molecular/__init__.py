"""A model that counts template molecules, over a background learnt from unfiltered exports."""
