kind: python
callable: agent.py:answer
