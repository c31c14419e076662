# The question on each chapter's card. A chapter with none shows its paper's title.
online-conformal: How wide should the interval around a forecast be, when errors come in spells?
scaling-laws: Which small training runs best predict a large one?
mnar-transfer: Which rows and columns should you measure, given a related matrix?
counting: How does a transformer count the letters in a word, and why can a softmax get in its way?
lora-one: What does a low-rank adapter learn first, and can it start there?
door: How do you teach a model to decline, even after its answer has been started for it?
arena-hard: Can a model pick the prompts and judge the answers, and how would we know?
csl: Which training examples did a network learn by heart, and can one run tell?
spmc: Can clients that train one model together keep a poisoned minority from planting a backdoor?
sync: Can a classifier tell a lasting cause from a passing coincidence, and so follow the data into the future?
tpp-snn: Why does a spiking network improve when its spikes are shuffled?
sharp: Can a network that undoes one kind of damage help to undo another?
fuse-unet: Can a solver for differential equations take the place of a U-Net's decoder?
intertwined-ssl: Can a network learn where things are, as well as what they are, with no labels?
verbal-ts: Can you describe a time series in words, and have a model draw it?
fql: How can a policy keep the variety of its logs, and still do better than them?
lipsnet: Why does a learned controller shake, and what makes it stop?
subgoal-search: What can a program learn from a search that failed?
quantum-mapf: How can a solver of a few bits help to route many robots, and when is the plan proved best?
