"""An open bench: its devices, the acquisition loop, the guards and the safety measures."""
