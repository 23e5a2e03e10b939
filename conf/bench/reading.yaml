# @package _global_
# Time and peak memory of reading a CSV file of a million rows and 50 columns, against pandas
name: reading
cases: [plain, european]
scale: 1.0
