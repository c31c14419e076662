from icml25.papers.quantum_mapf import movingai, solve
from parity_cases import each_case, local_file


@each_case("quantum-mapf")
def test_case(case):
    given, expected = case["inputs"], case["outputs"]
    map, scenario = local_file(given["map"]), local_file(given["scenario"])
    free = movingai.read_map(map)
    trips = movingai.read_scenario(scenario, free, given["agents"])
    assert sum(movingai.checked(scenario, free, trips).alone) == expected["independent_cost"]

    plan = solve(map, scenario, given["agents"], rounds=40)
    assert plan.lower_bound <= expected["sum_of_costs"] <= plan.cost
    assert plan.proved == (plan.lower_bound == plan.cost)
    assert plan.proved or expected["sum_of_costs"] > expected["independent_cost"]
