#!/bin/sh
tr 'A-Z ' 'a-z-'
