"""The parts from which `controller.next_steps` builds commands to paste."""
