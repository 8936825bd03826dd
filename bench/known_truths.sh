#!/bin/bash
# Every verdict, interval, mask and flag against a known truth. It writes their tables into results/.
# Usage, from the repository's root: bash bench/known_truths.sh DATA
set -euo pipefail
data=$1

python bench/verdicts.py "$data" --out results/verdicts.csv
python bench/intervals.py --out results/intervals.csv
python bench/remedies.py "$data" --out results/remedies.csv
python bench/masks.py "$data/coffee" "$data/wheat" --out results/masks.csv
python bench/copies.py "$data" --out results/copies.csv
python bench/copies.py --growth 2000 20000 200000 --out results/copies-growth.csv
python bench/strangers.py "$data" --out results/strangers.csv
